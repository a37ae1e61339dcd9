import type { Alias, Node, Scalar } from 'yaml';
import { loadYaml } from '../../packages/own-require.cjs';
import { refuse } from '../config.error.js';
import { plainName } from '../spelling.js';
import { checkPath, type Entry } from './entry.js';

const MERGE_KEY = '<<';
/** What aliases may add to a file, in characters. */
const LARGEST_EXPANSION = 5_000_000;
/** What a copied entry counts for, beside its key and its value. */
const ENTRY_SIZE = 20;

/** Where a node stands in the tree that is being read. */
interface Place {
  readonly key: string;
  readonly source: string;
  readonly path: string;
  /** It was reached through an alias. */
  readonly isCopy: boolean;
}

/** Turns one file's nodes into entries. It follows aliases and merge keys itself, as `toJS` would lose the lines. */
export class YamlEntries {
  private readonly yaml = loadYaml();
  private readonly anchors = new Map<string, Node>();
  /** Remembered, since an anchor may be set again before a copy comes back to an alias. */
  private readonly aliasTargets = new Map<Alias, Node>();
  private expansion = 0;

  constructor(private readonly placeOf: (offset: number | undefined) => string) {}

  read(root: Node | null): Entry {
    return this.readNode(root, { key: '', source: this.sourceOf(root), path: '', isCopy: false });
  }

  private readNode(node: unknown, place: Place): Entry {
    const { key, source } = place;
    checkPath(place.path, source);
    if (this.yaml.isAlias(node)) return this.readNode(this.targetOf(node, source), { ...place, isCopy: true });

    if (place.isCopy) this.countCopy(node, place);
    else if (this.yaml.isNode(node) && node.anchor) this.anchors.set(node.anchor, node);

    if (this.yaml.isSeq<Node>(node)) {
      const children = node.items.map((item, index) => this.readChild(place, String(index), item, item));
      return { key, source, children, isList: true };
    }
    if (this.yaml.isMap<Scalar>(node)) {
      const children = node.items.map((pair) => this.readChild(place, this.keyText(pair.key), pair.key, pair.value));
      return { key, source, children: applyMergeKeys(children) };
    }
    if (this.yaml.isScalar(node) && node.value != null)
      return { key, source, value: node.value, text: node.source ?? '' };
    return { key, source, value: null };
  }

  /** `start` is the node whose line the entry gets: its key, or in a list the item itself. */
  private readChild(parent: Place, key: string, start: Node | null, node: unknown): Entry {
    const place = { key, source: this.sourceOf(start), path: `${parent.path}.${key}`, isCopy: parent.isCopy };
    return this.readNode(node, place);
  }

  private targetOf(alias: Alias, source: string): Node {
    const target = this.aliasTargets.get(alias) ?? this.anchors.get(alias.source);
    if (!target) refuse(source, 'has an alias with no anchor above it. Quote a value that begins with *.');
    this.aliasTargets.set(alias, target);
    return target;
  }

  private countCopy(node: unknown, { key, source }: Place): void {
    const text = this.yaml.isScalar(node) ? (node.source ?? '') : '';
    this.expansion += ENTRY_SIZE + key.length + text.length;
    if (this.expansion > LARGEST_EXPANSION) refuse(source, 'has aliases that expand to more than 5 MB.');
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
