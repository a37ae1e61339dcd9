import { refuse } from './config.error.js';
import { plainName } from './spelling.js';

/** A key and what was written under it, in a file, a variable or an object. */
export interface Entry {
  /** As written, dots and all; in a list, the index. */
  readonly key: string;
  readonly source: string;
  readonly value?: unknown;
  /** The value as it was typed, if it can be text: the code 08006 is not the number 8006. */
  readonly text?: string | undefined;
  /** A section's entries, or a list's. */
  readonly children?: Entry[];
  readonly isList?: boolean;
  /** A variable's value is taken as it is: a password may hold `${`. */
  readonly isVariable?: boolean;
}

export type Environment = Readonly<Record<string, string | undefined>>;

export const DEFAULTS_SOURCE = 'forRoot({ defaults })';
export const CODE_SOURCES = { config: 'forRoot({ config })', extendedConfig: 'extend({ config })' };

const LONGEST_PATH = 500;

/** Refuses what no source may hold. A path without end is also how a thing that contains itself shows. */
export function checkPath(path: string, source: string): void {
  if (path.split('.').includes('__proto__')) {
    refuse(source, 'has the key __proto__, which is not allowed. Rename it.');
  }
  if (path.length > LONGEST_PATH) {
    refuse(source, `contains itself, or has a key whose whole path is over ${LONGEST_PATH} characters.`);
  }
}

export function entryFromObject(key: string, value: unknown, source: string, path = key): Entry {
  checkPath(path, source);
  if (typeof value === 'function' || value === null) return { key, source, value };
  if (typeof value !== 'object') return { key, source, value, text: String(value as string) };

  const given = Object.entries(value).filter(([, child]) => child !== undefined);
  const children = given.map(([name, child]) => entryFromObject(name, child, source, `${path}.${name}`));
  return { key, source, children, isList: Array.isArray(value) };
}

/** A dotted key in the form that all its spellings share. */
export function plainPath(key: string): string {
  return key.split('.').map(plainName).join('.');
}

/** The values and lists, by plain path. Later ones win. */
export function leaves(entries: Entry[], prefix = '', found = new Map<string, Entry>()): Map<string, Entry> {
  for (const entry of entries) {
    const path = prefix + plainPath(entry.key);
    if (entry.children && !entry.isList) leaves(entry.children, `${path}.`, found);
    else if (entry.value !== null) found.set(path, entry);
  }
  return found;
}
