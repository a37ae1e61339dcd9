import { isDeepStrictEqual } from 'node:util';
import { CallTracker } from '../../core/engine/call-tracker.js';
import type { Options } from '../../core/engine/description.js';
import type { AppServices } from '../../core/engine/pipeline.js';
import type { Policy, PolicyOptions } from '../../core/engine/policy.js';
import type { Tracer } from '../../core/engine/tracer.js';
import type { Classifiers } from '../../core/failure/classifier.js';
import { ALL_KINDS, descriptionOf, type Kind, type PolicyOf } from '../../core/policy-kinds.js';
import { instancesKey, type PolicySettings } from './policy-settings.js';

interface Entry {
  readonly kind: Kind;
  /** The spelling in which the policy was first named. */
  readonly name: string;
  /** The options that decorators give it, each with its method. Those that only name it join in. */
  readonly sources: Map<Options, string>;
  policy?: Policy;
}

/** One app's policies, by kind and name. Each is made when first needed, and only once. */
export class PolicyCatalog {
  readonly app: AppServices & { readonly tracker: CallTracker };
  private readonly entries = new Map(ALL_KINDS.map((kind) => [kind, new Map<string, Entry>()]));

  constructor(
    readonly settings: PolicySettings,
    /** Given to every policy. */
    readonly common: Omit<PolicyOptions, 'name'> = {},
    tracer?: Tracer,
  ) {
    this.app = { tracker: new CallTracker(), tracer };
  }

  /** Notes what the decorator on the method `source` says. */
  declare(kind: Kind, name: string, source: string, options: Options): void {
    const entry = this.entryFor(kind, name);
    if (Object.keys(options).length === 0 || entry.sources.has(options)) return;
    if (entry.policy) this.checkAgreement(entry, options, source);
    entry.sources.set(options, source);
  }

  has(kind: Kind, name: string): boolean {
    return this.find(kind, name) !== undefined || this.settings.instanceName(kind, name) !== undefined;
  }

  get<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    if (!this.has(kind, name)) {
      const { decorator } = descriptionOf(kind);
      throw new Error(`No ${decorator.name} and no entry of ${instancesKey(kind)} is named "${name}".`);
    }
    const entry = this.entryFor(kind, name);
    entry.policy ??= this.create(entry);
    return entry.policy as PolicyOf<K>;
  }

  /** The policies in use; none when their section is off. */
  all<K extends Kind>(kind: K): PolicyOf<K>[] {
    if (!this.settings.isEnabled(kind)) return [];
    return this.entriesOf(kind).flatMap(({ policy }) => policy ?? []) as PolicyOf<K>[];
  }

  names(kind: Kind): string[] {
    return this.entriesOf(kind).map(({ name }) => name);
  }

  /** The names under which policies that match this one were first named, whatever their kind. */
  spellingsOf(name: string): string[] {
    return ALL_KINDS.flatMap((kind) => this.find(kind, name)?.name ?? []);
  }

  /** Whether pipelines include the policy. */
  applies(kind: Kind, name: string): boolean {
    if (this.settings.isEnabled(kind)) return true;
    return descriptionOf(kind).config.staysWhenOff?.(this.optionsOf(kind, name)) ?? false;
  }

  /** The options that the name gets while its section is on. */
  optionsOf(kind: Kind, name: string): Options {
    const [firstSource] = this.entryFor(kind, name).sources;
    const [options, source] = firstSource ?? [{}, name];
    return this.settings.resolve(kind, name, source, options);
  }

  private entriesOf(kind: Kind): Entry[] {
    return [...this.entries.get(kind)!.values()];
  }

  private find(kind: Kind, name: string): Entry | undefined {
    return this.entries.get(kind)!.get(this.settings.identify(kind, name));
  }

  private entryFor(kind: Kind, name: string): Entry {
    const entry = this.find(kind, name) ?? { kind, name, sources: new Map() };
    this.entries.get(kind)!.set(this.settings.identify(kind, name), entry);
    return entry;
  }

  private create(entry: Entry): Policy {
    const { kind, name } = entry;
    const { type, decorator, config, options: spec } = descriptionOf(kind);
    for (const [options, source] of entry.sources) this.checkAgreement(entry, options, source);

    const written = this.optionsOf(kind, name);
    const options = this.settings.isEnabled(kind) ? written : config.whenOff(written);
    if (spec.required && options[spec.required] === undefined) {
      const advice = `Give it one, or set it in ${instancesKey(kind)}.${name}.`;
      throw new Error(`${decorator.name} "${name}" has no ${spec.required}. ${advice}`);
    }

    const ownClassifiers = (options.classifiers ?? []) as Classifiers;
    const classifiers = [...ownClassifiers, ...(this.common.classifiers ?? [])];
    const policy = new type({ ...options, ...this.common, name, classifiers } as never);
    policy.app = this.app;
    return policy;
  }

  private checkAgreement({ kind, name, sources }: Entry, options: Options, source: string): void {
    const first = this.optionsOf(kind, name);
    const other = this.settings.resolve(kind, name, source, options);
    const differing = Object.keys({ ...first, ...other }).filter((key) => !isDeepStrictEqual(first[key], other[key]));
    if (differing.length === 0) return;

    const [firstSource = 'an earlier call'] = sources.values();
    throw new Error(
      `${descriptionOf(kind).decorator.name} "${name}" has conflicting options on ${firstSource} and ${source}: ` +
        `${differing.join(', ')}. Give the options in one place, and only the name in the others.`,
    );
  }
}
