import type { Alias, CST, LineCounter, Node, Scalar, YAMLError } from 'yaml';
import { loadYaml } from '../packages/own-require.cjs';
import { refuse } from './config.error.js';
import { checkPath, type Entry } from './entry.js';
import { plainName } from './spelling.js';

const DEEPEST_NESTING = 200;
/** What aliases may add to a file, in characters. */
const LARGEST_EXPANSION = 5_000_000;
/** What a copied entry counts for, beside its key and its value. */
const ENTRY_SIZE = 20;
const MERGE_KEY = '<<';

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

/** Reads one file's text. It follows aliases and merge keys itself, as `toJS` would lose the lines. */
export class YamlReader {
  private readonly yaml = loadYaml();
  private readonly lines: LineCounter = new this.yaml.LineCounter();
  private readonly anchors = new Map<string, Node>();
  /** Remembered, since an anchor may be set again before a copy comes back to an alias. */
  private readonly aliasTargets = new Map<Alias, Node>();
  private expansion = 0;

  constructor(
    private readonly text: string,
    private readonly file: string,
  ) {}

  /** The entries of each document. */
  read(): Entry[][] {
    // Repeated keys are judged later, with the other spellings; the parser's check is quadratic.
    const composer = new this.yaml.Composer({ uniqueKeys: false });
    return Array.from(composer.compose(this.tokens(), true), ({ errors, contents }) => {
      this.refuseFirst(errors);
      return keysOf(this.readNode(contents, '', this.sourceOf(contents), '', false));
    });
  }

  /** `Parser.parse` with a limit on depth: the composer recurses, and V8 can abort where the stack ends. */
  private *tokens(): Generator<CST.Token> {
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

  /** What the parser reports after the first slip is seldom real. Its message is not shown: it may quote a password. */
  private refuseFirst(errors: YAMLError[]): void {
    const [first] = errors.map(({ pos: [start] }) => start).sort((one, other) => one - other);
    if (first === undefined) return;

    const line = this.text.split('\n')[this.lines.linePos(first).line - 1]!;
    const start = line.slice(0, LONGEST_EXAMINED);
    const [, advice = GENERAL_ADVICE] = ADVICE_BY_SIGN.find(([sign]) => sign.test(start)) ?? [];
    refuse(this.placeOf(first), `is not valid YAML. ${advice}`);
  }

  /** `isCopy` says that the node was reached through an alias. */
  private readNode(node: unknown, key: string, source: string, path: string, isCopy: boolean): Entry {
    const { isAlias, isMap, isNode, isScalar, isSeq } = this.yaml;
    checkPath(path, source);
    if (isAlias(node)) return this.readNode(this.targetOf(node, source), key, source, path, true);

    const text = isScalar(node) ? (node.source ?? '') : '';
    if (isCopy) this.expansion += ENTRY_SIZE + key.length + text.length;
    else if (isNode(node) && node.anchor) this.anchors.set(node.anchor, node);
    if (this.expansion > LARGEST_EXPANSION) refuse(source, 'has aliases that expand to more than 5 MB.');

    // A child gets the line of its `start`: its key, or in a list the item itself.
    const readChild = (child: unknown, childKey: string, start: Node | null): Entry =>
      this.readNode(child, childKey, this.sourceOf(start), `${path}.${childKey}`, isCopy);
    if (isSeq<Node>(node)) {
      const children = node.items.map((item, index) => readChild(item, String(index), item));
      return { key, source, children, isList: true };
    }
    if (isMap<Scalar>(node)) {
      const children = node.items.map((pair) => readChild(pair.value, this.keyText(pair.key), pair.key));
      return { key, source, children: applyMergeKeys(children) };
    }
    if (isScalar(node) && node.value != null) return { key, source, value: node.value, text };
    return { key, source, value: null };
  }

  private targetOf(alias: Alias, source: string): Node {
    const target = this.aliasTargets.get(alias) ?? this.anchors.get(alias.source);
    if (!target) refuse(source, 'has an alias with no anchor above it. Quote a value that begins with *.');
    this.aliasTargets.set(alias, target);
    return target;
  }

  private keyText(node: Scalar | null): string {
    const text = this.yaml.isScalar(node) ? (node.source ?? '') : undefined;
    // To YAML a no-break space is no indentation, so such a key would leave its section unnoticed.
    const beginsWithOddSpace = /^[^\S ]/.test(text ?? '');
    if (text !== undefined && !beginsWithOddSpace) return text;
    refuse(this.sourceOf(node), 'has a key that is no plain text: a {{ template }}, or no-break indentation.');
  }

  private sourceOf(node: Node | null): string {
    return this.placeOf(node?.range?.[0]);
  }

  /** As in `application.yaml:7`. */
  private placeOf(offset = 0): string {
    return `${this.file}:${this.lines.linePos(offset).line}`;
  }
}

/** A document is a section, or is empty. */
function keysOf({ children = [], isList, value, text = '', source }: Entry): Entry[] {
  if (!isList && value == null) return children;
  const mistake = 'must hold keys and their values, as in "resilience: …".';
  refuse(source, PROPERTIES_LINE.test(text) ? `${mistake} ${USE_A_COLON}` : mistake);
}

/** Replaces each `<<` by those of its keys that the section does not have, in any spelling. */
function applyMergeKeys(entries: Entry[]): Entry[] {
  const merges = entries.filter(({ key }) => key === MERGE_KEY);
  if (merges.length === 0) return entries;

  const result = entries.filter(({ key }) => key !== MERGE_KEY);
  const takenNames = new Set(result.map(({ key }) => plainName(key)));
  const sections = merges.flatMap((merge) => (merge.isList ? merge.children! : merge));
  for (const { children, isList, source } of sections) {
    if (!children || isList) refuse(source, 'must merge a section, as in "<<: *name".');
    const added = children.filter(({ key }) => !takenNames.has(plainName(key)));
    for (const entry of added) {
      result.push(entry);
      takenNames.add(plainName(entry.key));
    }
  }
  return result;
}
