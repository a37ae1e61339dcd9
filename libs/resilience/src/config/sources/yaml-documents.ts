import { type Alias, isAlias, isMap, isScalar, isSeq, type Node, type Pair } from 'yaml';
import { refuse } from '../config.error.js';
import { plainName } from '../spelling.js';
import { checkPath, type Entry } from './entry.js';
import { parseYaml } from './yaml-syntax.js';

/** What aliases may add to a file, counted in characters and 20 for each entry. */
const LARGEST_EXPANSION = 5_000_000;

/** The top-level entries of each document in a YAML text. */
export function parseDocuments(text: string, file: string): Entry[][] {
  const { roots, sourceAt } = parseYaml(text, file);
  const reader = new EntryReader((node) => sourceAt(node?.range?.[0]));
  return roots.map((root) => reader.document(root));
}

/** Follows aliases and merge keys itself, because `toJS` would lose the lines. */
class EntryReader {
  private readonly anchors = new Map<string, Node>();
  private readonly targets = new Map<Alias, Node>();
  private expansion = 0;

  constructor(private readonly sourceOf: (node: Node | null) => string) {}

  document(contents: Node | null): Entry[] {
    const { children, isList, value, source } = this.read('', contents, contents, '', false);
    if (isList || value != null) refuse(source, 'must hold keys and their values, as in "resilience: …".');
    return [...(children ?? [])];
  }

  private read(key: string, keyNode: Node | null, node: Node | null, above: string, copied: boolean): Entry {
    const source = this.sourceOf(keyNode);
    checkPath(above + key, source);
    if (isAlias(node)) return this.read(key, keyNode, this.targetOf(node), above, true);
    if (copied) this.expansion += 20 + key.length + (isScalar(node) ? (node.source?.length ?? 0) : 0);
    else if (node?.anchor) this.anchors.set(node.anchor, node);
    if (this.expansion > LARGEST_EXPANSION) refuse(source, 'has aliases that expand to more than 5 MB.');

    const below = `${above}${key}.`;
    if (isMap(node)) return { key, source, children: this.pairs(node.items, below, copied) };
    if (isSeq<Node>(node)) {
      const children = node.items.map((item, index) => this.read(String(index), item, item, below, copied));
      return { key, source, children, isList: true };
    }
    const value: unknown = isScalar(node) ? node.value : null;
    const typed = isScalar(node) && value !== null && typeof value !== 'string' ? node.source : undefined;
    return { key, source, value, typed };
  }

  private pairs(pairs: Pair[], above: string, copied: boolean): Entry[] {
    const entries = (pairs as Pair<Node, Node>[]).map(({ key, value }) =>
      this.read(this.keyOf(key), key, value, above, copied),
    );
    const own = entries.filter(({ key }) => key !== '<<');
    if (own.length === entries.length) return own;
    const taken = new Set(own.map(({ key }) => plainName(key)));
    const merges = entries.filter(({ key }) => key === '<<');
    for (const { children, isList, source } of merges.flatMap((merge) =>
      merge.isList ? merge.children! : merge,
    )) {
      if (!children || isList) refuse(source, 'must merge a section, as in "<<: *name".');
      const added = children.filter(({ key }) => !taken.has(plainName(key)));
      for (const entry of added) own.push(entry);
      for (const { key } of added) taken.add(plainName(key));
    }
    return own;
  }

  private keyOf(node: Node): string {
    const key = isScalar(node) ? node.source : undefined;
    if (key === undefined)
      refuse(this.sourceOf(node), 'has a key that is not text. Quote it, or fill in the {{ template }}.');
    // To YAML such a line is not indented, so its key would leave its section unnoticed.
    if (/^[^\S ]/.test(key)) refuse(this.sourceOf(node), 'is indented with no-break spaces: use plain ones.');
    return key;
  }

  // Remembered, since an anchor may be set again before a copy comes back to this alias.
  private targetOf(alias: Alias): Node {
    const target = this.targets.get(alias) ?? this.anchors.get(alias.source);
    if (!target)
      refuse(this.sourceOf(alias), 'has an alias with no anchor above it. Quote a value that begins with *.');
    this.targets.set(alias, target);
    return target;
  }
}
