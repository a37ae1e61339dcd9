import { Composer, type CST, type ErrorCode, Lexer, LineCounter, type Node, Parser } from 'yaml';
import { refuse } from '../config.error.js';

const DEEPEST = 200;

// The parser's own messages quote the source, where a password may stand.
const LAYOUT = 'Check the indentation, that each key ends in ": ", and that text which holds ": " is quoted.';
const ADVICE_BY_CODE: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'It is indented with a tab: use spaces.',
  BAD_DQ_ESCAPE: 'Between double quotes a backslash begins an escape: use single quotes.',
  BAD_SCALAR_START: 'Quote a value that begins with @, % or `.',
  MISSING_CHAR: `A quote or a bracket is not closed, or a colon, comma or space is missing. ${LAYOUT}`,
};
const ADVICE_BY_LINE: [RegExp, string][] = [
  [/^```/, 'Remove the Markdown code fence.'],
  [/^(<{7}|={7}|>{7})/, 'Resolve the merge conflict.'],
  [/[\u00A0\u202F\u3000]/, 'It holds a no-break or wide space: type a plain one.'],
  [/(\[|[^$]\{)(.*[^"'])?\$\{/, 'Inside { } or [ ], quote a placeholder: "${NAME:default}".'],
];

export interface ParsedYaml {
  readonly roots: (Node | null)[];
  /** The file and line of an offset. */
  sourceAt(this: void, offset?: number): string;
}

/** Parses every document, or refuses at the first slip: what the parser reports after one is seldom real. */
export function parseYaml(text: string, file: string): ParsedYaml {
  const lines = new LineCounter();
  const sourceAt = (offset = 0): string => `${file}:${lines.linePos(offset).line}`;
  // Repeated keys are judged later, with the other spellings; the parser's check is quadratic.
  const documents = new Composer({ uniqueKeys: false }).compose(tokensOf(text, lines, sourceAt), true);
  const roots = Array.from(documents, ({ errors, contents }) => {
    const [error] = errors.sort((one, other) => one.pos[0] - other.pos[0]);
    if (!error) return contents;
    const start = lines.lineStarts[lines.linePos(error.pos[0]).line - 1] ?? 0;
    const [line = ''] = text.slice(start, start + 300).split('\n');
    const advice = ADVICE_BY_LINE.find(([sign]) => sign.test(line))?.[1] ?? ADVICE_BY_CODE[error.code];
    return refuse(sourceAt(error.pos[0]), `is not valid YAML. ${advice ?? LAYOUT}`);
  });
  return { roots, sourceAt };
}

/** `Parser.parse` with a limit on depth. The composer recurses, and V8 can abort where the stack ends. */
function* tokensOf(text: string, lines: LineCounter, sourceAt: ParsedYaml['sourceAt']): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    const tokens = [...parser.next(lexeme)];
    yield* tokens;
    if (tokens.some(({ type }) => type === 'error')) break;
    if (parser.stack.length > DEEPEST) refuse(sourceAt(parser.offset), 'is nested too deeply.');
  }
  yield* parser.end();
}
