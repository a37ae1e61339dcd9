import { flag } from '../core/options/rules.js';
import { refuse } from './config.error.js';
import type { Entry } from './entry.js';
import { readFiles } from './files.js';
import type { LoadConfigOptions } from './load-config.js';
import { Resolver } from './placeholders.js';

type Tree = Record<string, unknown>;

export interface ApplicationYamlOptions extends LoadConfigOptions {
  /** A placeholder that gives `true` or `false` gives a boolean. Default: true. With false, it gives text. */
  parseBooleans?: boolean | undefined;
}

/**
 * For `ConfigModule.forRoot({ load: [applicationYaml()] })`: the whole file under the active profiles, with its
 * keys as they are spelled there. A value whose placeholder is not set is undefined.
 */
export function applicationYaml(options: ApplicationYamlOptions = {}): () => Record<string, unknown> {
  const { file, env = process.env, parseBooleans = true } = options;
  // Nothing is read until ConfigModule calls this, by when it has loaded `.env`.
  return () => {
    const entries = readFiles(file, env).documents.flat();
    const resolver = new Resolver(env, entries);
    // It gives what a placeholder is with no variable set, which shows its type.
    const defaults = new Resolver({}, entries);

    return addAll({}, entries, (entry) => {
      const { text, error, sources } = resolver.resolve(entry);
      if (error instanceof RangeError) refuse(entry.source, `${entry.key} ${error.message}`);
      // A `${` that is never closed is the app's own text.
      if (error instanceof SyntaxError) return entry.value;
      if (!parseBooleans || text === undefined || text === entry.value) return text;

      const boolean = flag.read(text);
      if (boolean === undefined && flag.read(defaults.resolve(entry).text) !== undefined) {
        refuse(entry.source, `${entry.key} must be ${flag.expected}. Check ${[...sources].join(' and ')}.`);
      }
      return boolean ?? text;
    });
  };
}

/** Turns entries into plain objects. A later entry adds to a section, and replaces a value or a list. */
function addAll(tree: Tree, entries: Entry[], readText: (entry: Entry) => unknown, areInstances = false): Tree {
  for (const entry of entries) {
    const { children, isList, value } = entry;
    // An instance's name keeps its dots.
    const keys = areInstances && children ? [entry.key] : entry.key.split('.');
    const key = keys.pop()!;
    const parent = keys.reduce(sectionIn, tree);

    if (children && isList) parent[key] = Object.values(addAll({}, children, readText));
    else if (children) addAll(sectionIn(parent, key), children, readText, key === 'instances');
    else if (typeof value === 'string') parent[key] = readText(entry);
    // A key with nothing after it does not undo an earlier one.
    else if (value !== null || !Object.hasOwn(parent, key)) parent[key] = value;
  }
  return tree;
}

/** The section under `key`, which is made if something else is there. */
function sectionIn(tree: Tree, key: string): Tree {
  const known = Object.hasOwn(tree, key) ? tree[key] : undefined;
  const isSection = typeof known === 'object' && known !== null && !Array.isArray(known);
  if (!isSection) tree[key] = {};
  return tree[key] as Tree;
}
