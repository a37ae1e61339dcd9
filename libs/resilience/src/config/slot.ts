import type { SchemaNode, Step } from './schema-node.js';
import type { Entry } from './sources/entry.js';
import { kebabCase } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export class Slot {
  /** By main spelling, instance name or index. */
  readonly children = new Map<string, Slot>();
  /** The other entries that set it in the same layer, which must agree. */
  readonly rivals: Slot[] = [];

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
  open(step: Step, entry: Entry, layer: number): Slot {
    const { node, key } = step;
    const main = mainKey(step);
    const known = this.children.get(main);
    const isWhole = node.kind === 'setting' || (node.kind === 'list' && entry.isList);
    if (known && !isWhole && (node.kind !== 'list' || known.layer === layer)) return known;
    const slot = new Slot(node, key, this.pathTo(key), entry, layer);
    if (known?.layer === layer) known.rivals.push(slot);
    else this.children.set(main, slot);
    return slot;
  }

  pathTo(key: string): string {
    if (this.node.kind === 'list') return `${this.path}[${key}]`;
    return `${this.path}.${this.node.kind === 'section' ? kebabCase(key) : key}`;
  }

  /** A list's children, by index. */
  items(): Slot[] {
    return [...this.children.values()].sort((one, other) => Number(one.key) - Number(other.key));
  }
}

export function mainKey({ key, node }: Step): string {
  return (node.kind === 'setting' && node.means) || key;
}
