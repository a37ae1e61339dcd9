import { refuse } from './config.error.js';
import { KeyValues } from './key-values.js';
import type { LoadConfigOptions } from './load-config.js';
import type { PlaceholderError } from './placeholders.js';
import type { Entry } from './sources/entry.js';
import { readFiles } from './sources/files.js';
import { activeProfiles } from './sources/profiles.js';

type Tree = Record<string, unknown>;

/**
 * For `ConfigModule.forRoot({ load: [applicationYaml()] })`: the whole file under the active profiles, with its
 * keys as they are spelled there. A value whose placeholder is not set is undefined.
 */
export function applicationYaml(options: LoadConfigOptions = {}): () => Record<string, unknown> {
  // Nothing is read until ConfigModule calls this, by when it has loaded `.env`.
  return () => {
    const { file, env = process.env } = options;
    const { documents } = readFiles(file, activeProfiles(env));
    const values = new KeyValues(env, documents);
    const tree: Tree = {};
    for (const entry of documents.flat()) put(tree, '', entry, values);
    return tree;
  };
}

function put(tree: Tree, above: string, entry: Entry, values: KeyValues): void {
  const path = above + entry.key;
  const isOurs = path.startsWith('resilience.');
  const isInstanceName = isOurs && above.endsWith('.instances.') && entry.children !== undefined;
  const keys = isInstanceName ? [entry.key] : entry.key.split('.');
  const parent = keys.slice(0, -1).reduce(sectionIn, tree);
  const key = keys.at(-1)!;
  // Only our keys follow variables by name: Kubernetes' REDIS_PORT must not replace an app's `redis.port`.
  const variable = isOurs ? values.find(path) : undefined;
  if (variable?.isVariable) {
    parent[key] = variable.value;
  } else if (entry.children) {
    if (entry.isList) parent[key] = [];
    const section = entry.isList ? (parent[key] as Tree) : sectionIn(parent, key);
    for (const child of entry.children) put(section, `${path}.`, child, values);
  } else if (entry.value !== null || !Object.hasOwn(parent, key)) {
    parent[key] = lenientValueOf(entry, values);
  }
}

function sectionIn(tree: Tree, key: string): Tree {
  const known = Object.hasOwn(tree, key) ? tree[key] : undefined;
  const isSection = typeof known === 'object' && known !== null && !Array.isArray(known);
  return isSection ? (known as Tree) : (tree[key] = {});
}

function lenientValueOf(entry: Entry, values: KeyValues): unknown {
  try {
    return values.valueOf(entry);
  } catch (error) {
    const { reason, message } = error as PlaceholderError;
    if (reason === 'endless') refuse(entry.source, `${entry.key} ${message}`);
    return reason === 'unclosed' ? entry.value : undefined;
  }
}
