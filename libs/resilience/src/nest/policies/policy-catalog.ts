import { isDeepStrictEqual } from 'node:util';
import type { PolicyOptions } from '../../core/policy.js';
import { about, ALL_KINDS, instancesKey, type Kind, type Options, type PolicyOf } from './policy-kinds.js';
import type { PolicySettings } from './policy-settings.js';

interface Entry {
  /** The options that decorators give this name, each with its method. Those that only name it join in. */
  readonly sources: Map<Options, string>;
  policy?: object;
}

/** One app's policies, by kind and name. Each is made when first needed, and only once. */
export class PolicyCatalog {
  private readonly entries = new Map(ALL_KINDS.map((kind) => [kind, new Map<string, Entry>()]));

  constructor(
    readonly settings: PolicySettings,
    readonly common: PolicyOptions = {},
  ) {}

  declare(kind: Kind, name: string, source = name, options: Options = {}): Entry {
    const entry: Entry = this.entries.get(kind)!.get(name) ?? { sources: new Map() };
    this.entries.get(kind)!.set(name, entry);
    if (Object.keys(options).length === 0 || entry.sources.has(options)) return entry;
    if (entry.policy) this.checkAgreement(kind, name, [options, source]);
    entry.sources.set(options, source);
    return entry;
  }

  has(kind: Kind, name: string): boolean {
    return this.entries.get(kind)!.has(name) || this.settings.instance(kind, name) !== undefined;
  }

  get<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    const { type, off, required, decorator } = about(kind);
    if (!this.has(kind, name))
      throw new Error(`No ${decorator} and no entry of ${instancesKey(kind)} is named "${name}".`);
    const entry = this.declare(kind, name);
    if (entry.policy) return entry.policy as PolicyOf<K>;
    for (const other of [...entry.sources].slice(1)) this.checkAgreement(kind, name, other);
    const written = this.optionsOf(kind, name);
    const options = this.settings.enabled(kind) ? written : off;
    if (required && options[required] === undefined) {
      throw new Error(
        `${decorator} "${name}" has no ${required}. Give it one, or set it in ${instancesKey(kind)}.${name}.`,
      );
    }
    return (entry.policy = new type({ ...options, ...this.common, name } as never) as PolicyOf<K>);
  }

  /** The policies in use; none when their section is off. */
  all<K extends Kind>(kind: K): PolicyOf<K>[] {
    const entries = this.settings.enabled(kind) ? [...this.entries.get(kind)!.values()] : [];
    return entries.flatMap(({ policy }) => policy ?? []) as PolicyOf<K>[];
  }

  names(kind: Kind): string[] {
    return [...this.entries.get(kind)!.keys()];
  }

  /** The options that the name gets while its section is on. */
  optionsOf(kind: Kind, name: string): Options {
    const [[options, source] = [{}, name]] = this.declare(kind, name).sources;
    return this.settings.layer(kind, name, source, options);
  }

  private checkAgreement(kind: Kind, name: string, [options, source]: [Options, string]): void {
    const [first, other] = [this.optionsOf(kind, name), this.settings.layer(kind, name, source, options)];
    const differing = Object.keys({ ...first, ...other }).filter((key) => !isDeepStrictEqual(first[key], other[key]));
    if (differing.length === 0) return;
    const [firstSource = 'an earlier call'] = this.declare(kind, name).sources.values();
    throw new Error(
      `${about(kind).decorator} "${name}" has conflicting options on ${firstSource} and ${source}: ` +
        `${differing.join(', ')}. Give the options in one place, and only the name in the others.`,
    );
  }
}
