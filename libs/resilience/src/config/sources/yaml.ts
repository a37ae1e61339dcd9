import * as yaml from 'yaml';
import { refuse } from '../config.error.js';
import { plainName } from '../spelling.js';
import { checkPath, type Entry } from './entry.js';

const DEEPEST = 200;
/** What aliases may add to a file, counted in characters and 20 for each entry. */
const LARGEST_EXPANSION = 5_000_000;

// By what the line looks like. The parser's own messages quote the source, where a password may stand.
const ADVICE: [RegExp, string][] = [
  [/^ *\t/, 'It is indented with a tab: use spaces.'],
  [/^(```|<{7}|={7}|>{7})/, 'Remove the code fence, or resolve the merge conflict.'],
  [/[\u00A0\u202F\u3000]/, 'It holds a no-break or wide space: type a plain one.'],
  [/(\[|[^$]\{)(.*[^"'])?\$\{/, 'Inside { } or [ ], quote a placeholder: "${NAME:default}".'],
  [/".*\\|: [@%`]/, 'Put the value between single quotes.'],
  [/^/, 'Check the indentation, that each key ends in ": ", and that quotes and brackets are closed.'],
];

/** Reads a YAML text into entries. It follows aliases and merge keys itself, because `toJS` would lose the lines. */
export function parseDocuments(text: string, file: string): Entry[][] {
  const lines = new yaml.LineCounter();
  const sourceAt = (offset = 0): string => `${file}:${lines.linePos(offset).line}`;
  const anchors = new Map<string, yaml.Node>();
  // Remembered, since an anchor may be set again before a copy comes back to an alias.
  const targets = new Map<yaml.Alias, yaml.Node>();
  let expansion = 0;

  /** `Parser.parse` with a limit on depth: the composer recurses, and V8 can abort where the stack ends. */
  function* tokens(): Generator<yaml.CST.Token> {
    const parser = new yaml.Parser(lines.addNewLine);
    lines.addNewLine(0);
    for (const lexeme of new yaml.Lexer().lex(text)) {
      const finished = [...parser.next(lexeme)];
      yield* finished;
      if (finished.some(({ type }) => type === 'error')) break;
      if (parser.stack.length > DEEPEST) refuse(sourceAt(parser.offset), 'is nested too deeply.');
    }
    yield* parser.end();
  }

  function read(key: string, source: string, node: unknown, path: string, isCopy: boolean): Entry {
    checkPath(path, source);
    if (yaml.isAlias(node)) {
      const target = targets.get(node) ?? anchors.get(node.source);
      if (!target) refuse(source, 'has an alias with no anchor above it. Quote a value that begins with *.');
      targets.set(node, target);
      return read(key, source, target, path, true);
    }
    const { value = null, source: typed = '' } = yaml.isScalar(node) ? node : {};
    if (isCopy) expansion += 20 + key.length + typed.length;
    else if (yaml.isNode(node) && node.anchor) anchors.set(node.anchor, node);
    if (expansion > LARGEST_EXPANSION) refuse(source, 'has aliases that expand to more than 5 MB.');

    const readChild = (name: string, at: yaml.Node | null, child: unknown): Entry =>
      read(name, sourceAt(at?.range?.[0]), child, `${path}.${name}`, isCopy);
    if (yaml.isSeq<yaml.Node>(node)) {
      return { key, source, isList: true, children: node.items.map((item, at) => readChild(`${at}`, item, item)) };
    }
    if (!yaml.isMap<yaml.Scalar>(node)) return { key, source, value, text: value === null ? undefined : typed };
    return { key, source, children: merge(node.items.map((pair) => readChild(keyOf(pair.key), pair.key, pair.value))) };
  }

  function keyOf(node: yaml.Scalar | null): string {
    // To YAML a no-break space is no indentation, so such a key would leave its section unnoticed.
    if (yaml.isScalar(node) && !/^[^\S ]/.test(node.source ?? '')) return node.source ?? '';
    refuse(sourceAt(node?.range?.[0]), 'has a key that is no plain text: a {{ template }}, or no-break indentation.');
  }

  // Repeated keys are judged later, with the other spellings; the parser's check is quadratic.
  return Array.from(new yaml.Composer({ uniqueKeys: false }).compose(tokens(), true), ({ errors, contents }) => {
    // What the parser reports after the first slip is seldom real.
    const [offset] = errors.map(({ pos }) => pos[0]).sort((one, other) => one - other);
    if (offset !== undefined) {
      const line = text.split('\n')[lines.linePos(offset).line - 1]!.slice(0, 300);
      refuse(sourceAt(offset), `is not valid YAML. ${ADVICE.find(([sign]) => sign.test(line))![1]}`);
    }
    const { children = [], isList, value, source } = read('', sourceAt(contents?.range[0]), contents, '', false);
    if (isList || value != null) refuse(source, 'must hold keys and their values, as in "resilience: …".');
    return children;
  });
}

/** Replaces each `<<` by those of its keys that the section does not have, in any spelling. */
function merge(entries: Entry[]): Entry[] {
  const own = entries.filter(({ key }) => key !== '<<');
  const merged = entries.filter(({ key }) => key === '<<').flatMap((entry) => (entry.isList ? entry.children! : entry));
  const taken = new Set(merged.length > 0 ? own.map(({ key }) => plainName(key)) : []);
  for (const { children, isList, source } of merged) {
    if (!children || isList) refuse(source, 'must merge a section, as in "<<: *name".');
    for (const entry of children.filter(({ key }) => !taken.has(plainName(key)))) {
      own.push(entry);
      taken.add(plainName(entry.key));
    }
  }
  return own;
}
