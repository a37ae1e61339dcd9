import { flag } from '../core/options/rules.js';
import { refuse } from './config.error.js';
import type { LoadConfigOptions } from './load-config.js';
import { Resolver } from './resolver.js';
import type { Entry, Environment } from './sources/entry.js';
import { readFiles } from './sources/files.js';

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
    const { documents } = readFiles(file, env);
    const builder = new TreeBuilder(documents, env, parseBooleans);
    return builder.addAll({}, documents.flat());
  };
}

/** Turns entries into plain objects. A later entry adds to a section, and replaces a value or a list. */
class TreeBuilder {
  private readonly resolver: Resolver;
  /** Gives what a placeholder is with no variable set, which shows its type. */
  private readonly defaults: Resolver;

  constructor(
    documents: Entry[][],
    env: Environment,
    private readonly parseBooleans: boolean,
  ) {
    this.resolver = new Resolver(env, documents);
    this.defaults = new Resolver({}, documents);
  }

  addAll(tree: Tree, entries: Entry[], areInstances = false): Tree {
    for (const entry of entries) {
      // An instance's name keeps its dots.
      const keys = areInstances && entry.children ? [entry.key] : entry.key.split('.');
      const parent = keys.slice(0, -1).reduce(sectionIn, tree);
      this.add(parent, keys.at(-1)!, entry);
    }
    return tree;
  }

  private add(parent: Tree, key: string, entry: Entry): void {
    const { children, isList, value } = entry;
    if (children && isList) parent[key] = Object.values(this.addAll({}, children));
    else if (children) this.addAll(sectionIn(parent, key), children, key === 'instances');
    else if (typeof value === 'string') parent[key] = this.resolve(entry, value);
    // A key with nothing after it does not undo an earlier one.
    else if (value !== null || !Object.hasOwn(parent, key)) parent[key] = value;
  }

  private resolve(entry: Entry, written: string): unknown {
    const { text, error, sources } = this.resolver.resolve(entry);
    if (error instanceof RangeError) refuse(entry.source, `${entry.key} ${error.message}`);
    // A `${` that is never closed is the app's own text.
    if (error instanceof SyntaxError) return written;
    if (!this.parseBooleans || text === undefined || text === written) return text;

    const boolean = flag.read(text);
    if (boolean === undefined && flag.read(this.defaults.resolve(entry).text) !== undefined) {
      refuse(entry.source, `${entry.key} must be ${flag.expected}. Check ${[...sources].join(' and ')}.`);
    }
    return boolean ?? text;
  }
}

/** The section under `key`, which is made if something else is there. */
function sectionIn(tree: Tree, key: string): Tree {
  const known = Object.hasOwn(tree, key) ? tree[key] : undefined;
  const isSection = typeof known === 'object' && known !== null && !Array.isArray(known);
  if (!isSection) tree[key] = {};
  return tree[key] as Tree;
}
