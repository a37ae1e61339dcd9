import type { CST, LineCounter, YAMLError } from 'yaml';
import { loadYaml } from '../../packages/own-require.cjs';
import { refuse } from '../config.error.js';
import type { Entry } from './entry.js';
import { YamlEntries } from './yaml-entries.js';

const DEEPEST_NESTING = 200;

export const USE_A_COLON = 'Write "key: value", not "key=value".';

/** The start of a line of a .properties file. */
export const PROPERTIES_LINE = /^\s*[\w.[\]-]+\s*=/;

/** Some of the patterns are quadratic. */
const LONGEST_EXAMINED = 300;

const ADVICE_BY_SIGN: [sign: RegExp, advice: string][] = [
  [/^ *\t/, 'It is indented with a tab: use spaces.'],
  [/^(```|<{7}|={7}|>{7})/, 'Remove the code fence, or resolve the merge conflict.'],
  [/[\u00A0\u202F\u3000]/, 'It holds a no-break or wide space: type a plain one.'],
  [PROPERTIES_LINE, USE_A_COLON],
  [/(\[|[^$]\{)(.*[^"'])?\$\{/, 'Inside { } or [ ], quote a placeholder: "${NAME:default}".'],
  [/".*\\|: [@%`]/, 'Put the value between single quotes.'],
];
const GENERAL_ADVICE = 'Check the indentation, that each key ends in ": ", and that quotes and brackets are closed.';

/** The entries of each document of a YAML text. `file` is for messages. */
export function parseDocuments(text: string, file: string): Entry[][] {
  const { Composer } = loadYaml();
  const source = new YamlSource(text, file);
  const entries = new YamlEntries((offset) => source.placeOf(offset));
  // Repeated keys are judged later, with the other spellings; the parser's check is quadratic.
  const composer = new Composer({ uniqueKeys: false });

  const documents: Entry[][] = [];
  for (const document of composer.compose(source.tokens(), true)) {
    source.refuseFirst(document.errors);
    documents.push(keysOf(entries.read(document.contents)));
  }
  return documents;
}

/** A file's text, which knows its lines once its tokens have been read. */
class YamlSource {
  private readonly yaml = loadYaml();
  private readonly lines: LineCounter = new this.yaml.LineCounter();

  constructor(
    private readonly text: string,
    private readonly file: string,
  ) {}

  /** As in `application.yaml:7`. */
  placeOf(offset = 0): string {
    return `${this.file}:${this.lines.linePos(offset).line}`;
  }

  /** `Parser.parse` with a limit on depth: the composer recurses, and V8 can abort where the stack ends. */
  *tokens(): Generator<CST.Token> {
    const parser = new this.yaml.Parser(this.lines.addNewLine);
    this.lines.addNewLine(0);
    for (const lexeme of new this.yaml.Lexer().lex(this.text)) {
      const finished = [...parser.next(lexeme)];
      yield* finished;
      if (finished.some(({ type }) => type === 'error')) break;
      if (parser.stack.length > DEEPEST_NESTING) refuse(this.placeOf(parser.offset), 'is nested too deeply.');
    }
    yield* parser.end();
  }

  /** What the parser reports after the first slip is seldom real. */
  refuseFirst(errors: YAMLError[]): void {
    const offsets = errors.map(({ pos: [start] }) => start);
    const [first] = offsets.sort((one, other) => one - other);
    if (first === undefined) return;

    const lineNumber = this.lines.linePos(first).line;
    const line = this.text.split('\n')[lineNumber - 1]!;
    refuse(this.placeOf(first), `is not valid YAML. ${adviceOn(line)}`);
  }
}

/** A document is a section, or is empty. */
function keysOf({ children = [], isList, value, text = '', source }: Entry): Entry[] {
  if (!isList && value == null) return children;
  const mistake = 'must hold keys and their values, as in "resilience: …".';
  refuse(source, PROPERTIES_LINE.test(text) ? `${mistake} ${USE_A_COLON}` : mistake);
}

/** How to mend a line that is not YAML. The parser's own message quotes the source, where a password may stand. */
function adviceOn(line: string): string {
  const start = line.slice(0, LONGEST_EXAMINED);
  for (const [sign, advice] of ADVICE_BY_SIGN) {
    if (sign.test(start)) return advice;
  }
  return GENERAL_ADVICE;
}
