import { refuse } from './config.error.js';
import type { LoadConfigOptions } from './load-config.js';
import { Resolver } from './placeholders.js';
import type { Entry } from './sources/entry.js';
import { readFiles } from './sources/files.js';

type Tree = Record<string, unknown>;

/**
 * For `ConfigModule.forRoot({ load: [applicationYaml()] })`: the whole file under the active profiles, with its
 * keys as they are spelled there. A value whose placeholder is not set is undefined.
 */
export function applicationYaml({ file, env = process.env }: LoadConfigOptions = {}): () => Record<string, unknown> {
  // Nothing is read until ConfigModule calls this, by when it has loaded `.env`.
  return () => {
    const { documents } = readFiles(file, env);
    return put({}, documents.flat(), new Resolver(env, documents));
  };
}

function put(tree: Tree, entries: Entry[], resolver: Resolver, areNames = false): Tree {
  for (const entry of entries) {
    const { children, value } = entry;
    const keys = areNames && children ? [entry.key] : entry.key.split('.');
    const [parent, key] = [keys.slice(0, -1).reduce(sectionIn, tree), keys.at(-1)!];
    const { text, error } = resolver.resolve(entry);
    if (error instanceof RangeError) refuse(entry.source, `${entry.key} ${error.message}`);
    if (entry.isList) parent[key] = Object.values(put({}, children!, resolver));
    else if (children) put(sectionIn(parent, key), children, resolver, key === 'instances');
    else if (typeof value === 'string') parent[key] = error instanceof SyntaxError ? value : text;
    else if (value !== null || !Object.hasOwn(parent, key)) parent[key] = value;
  }
  return tree;
}

function sectionIn(tree: Tree, key: string): Tree {
  const known = Object.hasOwn(tree, key) ? tree[key] : undefined;
  return typeof known === 'object' && known !== null && !Array.isArray(known) ? (known as Tree) : (tree[key] = {});
}
