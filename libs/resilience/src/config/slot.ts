import type { Schema } from './schema.js';
import type { Entry } from './sources/entry.js';
import { kebabCase } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export interface Slot {
  readonly node: Schema;
  /** For messages, in the spelling that was used: `resilience.retry.max-attempts`. */
  readonly path: string;
  /** For a section, the first entry that wrote to it. For a value or a list, the one that won. */
  readonly entry: Entry;
  /** The layer of that entry. */
  readonly layer: number;
  /** By main spelling, instance name or index. */
  readonly children: Map<string, Slot>;
  /** What else set it in the same layer, and so must agree. */
  readonly duplicates: Slot[];
}

/** The path of a key under `parent`. */
export function pathTo(parent: Pick<Schema, 'kind'>, parentPath: string, key: string): string {
  if (parent.kind === 'list') return `${parentPath}[${key}]`;
  if (parent.kind === 'section') return `${parentPath}.${kebabCase(key)}`;
  return `${parentPath}.${key}`;
}
