import type { SchemaNode, Step } from './schema-node.js';
import type { Entry } from './sources/entry.js';
import { kebabCase } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export class Slot {
  /** By main spelling, instance name or index. */
  readonly children = new Map<string, Slot>();
  /** The other entries that set it in the same layer, which must agree. */
  readonly rivals: Slot[] = [];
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
  open(step: Step, entry: Entry, layer: number): Slot {
    const { node, key } = step;
    const main = mainKey(step);
    const known = this.children.get(main);
    const isWhole = node.kind === 'setting' || (node.kind === 'list' && entry.isList);
    if (known && !isWhole && (node.kind !== 'list' || known.layer === layer)) return known;
    const slot = new Slot(node, key, pathTo(this.node, this.path, key), entry, layer);
    if (known?.layer === layer) known.rivals.push(slot);
    else this.children.set(main, slot);
    return slot;
  }

  /** A list's children, by index. For when all layers are in. */
  items(): Slot[] {
    return (this.sorted ??= [...this.children.values()].sort(
      (one, other) => Number(one.key) - Number(other.key),
    ));
  }
}

/** The path of a key under `node`, whose own path is `above`. */
export function pathTo(node: SchemaNode, above: string, key: string): string {
  if (node.kind === 'list') return `${above}[${key}]`;
  return `${above}.${node.kind === 'section' ? kebabCase(key) : key}`;
}

function mainKey({ key, node }: Step): string {
  return (node.kind === 'setting' && node.means) || key;
}
