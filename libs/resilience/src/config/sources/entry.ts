import { refuse } from '../config.error.js';
import { plainName } from '../spelling.js';

/** A key and what was written under it, in a file, a variable or an object. */
export interface Entry {
  /** As written, dots and all; in a list, the index. */
  readonly key: string;
  readonly source: string;
  readonly value?: unknown;
  /** A YAML number or boolean as it was typed: the code 08006 is not the number 8006. */
  readonly typed?: string | undefined;
  /** A section's entries, or a list's. */
  readonly children?: readonly Entry[];
  readonly isList?: boolean;
  /** A variable's value is taken as it is: a password may hold `${`. */
  readonly isVariable?: boolean;
}

export type Environment = Readonly<Record<string, string | undefined>>;

const DEEPEST = 64;
const LONGEST_PATH = 1000;

/** Refuses what no source may hold. Depth is also how a thing that contains itself shows. */
export function checkPath(path: string, source: string): void {
  const parts = path.split('.');
  if (parts.includes('__proto__')) refuse(source, 'has the key __proto__, which is not allowed. Rename it.');
  if (parts.length > DEEPEST || path.length > LONGEST_PATH) {
    refuse(source, `contains itself, or has a key beyond ${DEEPEST} levels or ${LONGEST_PATH} characters.`);
  }
}

export function entryFromObject(key: string, value: unknown, source: string, path = key): Entry {
  checkPath(path, source);
  if (typeof value !== 'object' || value === null || value instanceof URL) {
    return { key, source, value: value instanceof URL ? value.href : value };
  }
  const children = Object.entries(value)
    .filter(([, child]) => child !== undefined)
    .map(([name, child]) => entryFromObject(name, child, source, `${path}.${name}`));
  return { key, source, children, isList: Array.isArray(value) };
}

/** A dotted key in the form that all its spellings share. */
export function plainPath(key: string): string {
  return key.split('.').map(plainName).join('.');
}

/** Each value and list, under its plain path. */
export function leaves(
  entries: readonly Entry[],
  above = '',
  found: [string, Entry][] = [],
): [string, Entry][] {
  for (const entry of entries) {
    const path = above + plainPath(entry.key);
    if (entry.children && !entry.isList) leaves(entry.children, `${path}.`, found);
    else found.push([path, entry]);
  }
  return found;
}
