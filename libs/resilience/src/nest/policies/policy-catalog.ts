import { isDeepStrictEqual } from 'node:util';
import type { PolicyOptions } from '../../core/options/policy.options.js';
import { readOptions } from '../../core/options/read-options.js';
import { ALL_KINDS, type Kind, KINDS, type Options, type PolicyOf } from './policy-kinds.js';
import type { PolicySettings } from './policy-settings.js';

interface Entry {
  /** The decorators that give this name options. Those that only name it join in. */
  readonly declarations: { source: string; options: Options }[];
  built?: { policy: PolicyOf<Kind>; options: Options; source: string };
}

/** One app's policies, by kind and name. Each is made when first needed, and only once. */
export class PolicyCatalog {
  private readonly entries = new Map(ALL_KINDS.map((kind) => [kind, new Map<string, Entry>()]));

  constructor(
    readonly settings: PolicySettings,
    private readonly common: Pick<PolicyOptions, 'clock' | 'onEvent'>,
  ) {}

  declare(kind: Kind, name: string, source: string, options: Options = {}): void {
    const entries = this.entries.get(kind)!;
    const entry = entries.get(name) ?? { declarations: [] };
    entries.set(name, entry);
    if (Object.keys(options).length === 0) return;
    if (entry.built) this.checkAgreement(kind, name, entry.built, { source, options });
    entry.declarations.push({ source, options });
  }

  has(kind: Kind, name: string): boolean {
    return this.entries.get(kind)!.has(name) || this.settings.instance(kind, name) !== undefined;
  }

  get<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    if (!this.has(kind, name)) {
      const { section, decorator } = KINDS[kind];
      throw new Error(`No ${decorator} and no entry of resilience.${section}.instances is named "${name}".`);
    }
    this.declare(kind, name, name);
    const entry = this.entries.get(kind)!.get(name)!;
    return (entry.built ??= this.build(kind, name, entry)).policy as PolicyOf<K>;
  }

  /** The policies in use; none when their section is off. */
  all<K extends Kind>(kind: K): PolicyOf<K>[] {
    if (!this.settings.enabled(kind)) return [];
    return [...this.entries.get(kind)!.values()].flatMap(({ built }) =>
      built ? [built.policy as PolicyOf<K>] : [],
    );
  }

  names(kind: Kind): string[] {
    return [...this.entries.get(kind)!.keys()];
  }

  /** The options that the name would get, were its section on. */
  optionsOf(kind: Kind, name: string): Options {
    const [first] = this.entries.get(kind)!.get(name)?.declarations ?? [];
    return this.effective(kind, name, first ?? { source: name, options: {} });
  }

  private build(kind: Kind, name: string, { declarations }: Entry): NonNullable<Entry['built']> {
    const { type, off, required, section, decorator } = KINDS[kind];
    const source = declarations[0]?.source ?? name;
    const options = this.optionsOf(kind, name);
    for (const other of declarations.slice(1)) this.checkAgreement(kind, name, { source, options }, other);
    const enabled = this.settings.enabled(kind);
    if (enabled && required && options[required] === undefined) {
      throw new Error(
        `${decorator} "${name}" has no ${required}. Give it one, or set it under resilience.${section}.instances.${name}.`,
      );
    }
    return {
      policy: new type({ ...(enabled ? options : off), ...this.common, name } as never),
      options,
      source,
    };
  }

  private effective(kind: Kind, name: string, { source, options }: Entry['declarations'][number]): Options {
    const { decorator, rules } = KINDS[kind];
    const owner = `${decorator} on ${source}`;
    return this.settings.layer(kind, name, readOptions(owner, rules, this.settings.resolve(owner, options)));
  }

  private checkAgreement(
    kind: Kind,
    name: string,
    settled: { source: string; options: Options },
    other: Entry['declarations'][number],
  ): void {
    const theirs = this.effective(kind, name, other);
    const keys = Object.keys({ ...settled.options, ...theirs });
    const differing = keys.filter((key) => !isDeepStrictEqual(settled.options[key], theirs[key]));
    if (differing.length === 0) return;
    throw new Error(
      `${KINDS[kind].decorator} "${name}" has conflicting options on ${settled.source} and ${other.source}: ` +
        `${differing.join(', ')}. Give the options in one place, and only the name in the others.`,
    );
  }
}
