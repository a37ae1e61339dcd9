import type { SchemaNode, Step } from './schema-node.js';
import type { Entry } from './sources/entry.js';
import { kebabCase, plainName } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export class Slot {
  /** By main spelling, instance name or index. */
  readonly children = new Map<string, Slot>();
  /** The other entries that set it in the same layer, which must agree. */
  readonly rivals: Slot[] = [];
  private readonly byPlainName = new Map<string, string[]>();
  private sorted?: Slot[];

  constructor(
    readonly node: SchemaNode,
    /** The schema's key for the spelling that was used, such as `maxAttempts`. */
    readonly key: string,
    /** For messages: `resilience.retry.max-attempts`. */
    readonly path: string,
    readonly entry: Entry,
    readonly layer: number,
  ) {}

  /** The slot one step down. A later layer replaces a value or a list, and adds to a section. */
  open({ node, key }: Step, entry: Entry, layer: number): Slot {
    const main = (node.kind === 'setting' && node.means) || key;
    const known = this.children.get(main);
    const isWhole = node.kind === 'setting' || (node.kind === 'list' && entry.isList);
    if (known && !isWhole && (node.kind !== 'list' || known.layer === layer)) return known;
    const slot = new Slot(node, key, pathTo(this.node, this.path, key), entry, layer);
    if (known?.layer === layer) known.rivals.push(slot);
    else this.children.set(main, slot);
    if (this.node.kind === 'instances') this.byPlainName.set(plainName(key), [...this.namesLike(key), key]);
    return slot;
  }

  /** The instances whose names differ from this one in case and punctuation at most. */
  namesLike(name: string): string[] {
    return this.byPlainName.get(plainName(name)) ?? [];
  }

  /** A list's children, by index. For when all layers are in. */
  items(): Slot[] {
    this.sorted ??= [...this.children.values()].sort((one, other) => Number(one.key) - Number(other.key));
    return this.sorted;
  }
}

/** The path of a key under `node`, whose own path is `above`. */
export function pathTo(node: SchemaNode, above: string, key: string): string {
  if (node.kind === 'list') return `${above}[${key}]`;
  return `${above}.${node.kind === 'section' ? kebabCase(key) : key}`;
}
