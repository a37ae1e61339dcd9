import { CallTracker } from '../core/engine/call-tracker.js';
import type { Options } from '../core/engine/description.js';
import type { AppServices } from '../core/engine/pipeline.js';
import type { Policy } from '../core/engine/policy.js';
import type { Chaos } from '../core/policies/chaos/chaos.js';
import { ALL_KINDS, descriptionOf, type Kind, type PolicyOf } from '../core/policy-kinds.js';
import { type CommonOptions, PolicyEntry } from './policy-entry.js';
import { instancesKey, type PolicySettings } from './policy-settings.js';

/** By what identifies a policy of one kind. */
type Entries = Map<string, PolicyEntry>;

type Services = AppServices & { readonly chaos?: Chaos };

/** One app's policies, by kind and name. Each is made when first needed, and only once. */
export class PolicyCatalog {
  readonly app: Services & { readonly tracker: CallTracker };
  private entries = new Map<Kind, Entries>(ALL_KINDS.map((kind) => [kind, new Map()]));

  constructor(
    public settings: PolicySettings,
    readonly common: CommonOptions = {},
    services: Services = {},
  ) {
    this.app = { ...services, tracker: new CallTracker() };
  }

  /** Notes what the decorator on the method `source` says. */
  declare(kind: Kind, name: string, source: string, options: Options): void {
    const entry = this.entryFor(kind, name);
    if (Object.keys(options).length === 0 || entry.sources.has(options)) return;
    if (entry.policy) entry.checkAgreement(this.settings, options, source);
    entry.sources.set(options, source);
  }

  declareKeyed(kind: Kind, name: string): void {
    this.entryFor(kind, name).isKeyed = true;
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

  entriesOf(kind: Kind): PolicyEntry[] {
    return [...this.entries.get(kind)!.values()];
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
    return this.entryFor(kind, name).optionsUnder(this.settings);
  }

  /** Call it once the app's names are known. */
  refuseSecondSpellings(settings = this.settings): void {
    for (const kind of ALL_KINDS) settings.refuseSecondSpellings(kind, this.names(kind));
  }

  /** Gives every policy the new settings in place. If they do not suit one or `verify` throws, none has changed. */
  reconfigure(settings: PolicySettings, verify?: (asChanged: Map<Policy, Policy>) => void): void {
    this.refuseSecondSpellings(settings);
    const entries = new Map(ALL_KINDS.map((kind) => [kind, this.entriesUnder(settings, kind)]));
    const inUse = ALL_KINDS.flatMap((kind) => this.entriesOf(kind)).filter(({ policy }) => policy);
    const models = inUse.map((entry) => entry.build(settings, this.common, optionsToKeep(entry)));
    verify?.(new Map(inUse.map(({ policy }, index) => [policy!, models[index]!])));

    this.settings = settings;
    this.entries = entries;
    for (const [index, { policy }] of inUse.entries()) policy!.reconfigure(models[index]!);
    for (const { policy } of inUse) policy!.afterReload();
  }

  /** A new instance changes what identifies the policies whose names it fits. */
  private entriesUnder(settings: PolicySettings, kind: Kind): Entries {
    const entries: Entries = new Map();
    for (const entry of this.entriesOf(kind)) {
      const identity = settings.identify(kind, entry.name);
      const rival = entries.get(identity);
      if (rival) {
        const both = `both "${rival.name}" and "${entry.name}"`;
        throw new Error(`${instancesKey(kind)}.${identity} fits ${both}, and joining them takes a restart.`);
      }
      entries.set(identity, entry);
    }
    return entries;
  }

  private find(kind: Kind, name: string): PolicyEntry | undefined {
    return this.entries.get(kind)!.get(this.settings.identify(kind, name));
  }

  private entryFor(kind: Kind, name: string): PolicyEntry {
    const entry = this.find(kind, name) ?? new PolicyEntry(kind, name);
    this.entries.get(kind)!.set(this.settings.identify(kind, name), entry);
    return entry;
  }

  private create(entry: PolicyEntry): Policy {
    const policy = entry.build(this.settings, this.common);
    policy.app = this.app;
    return policy;
  }
}

function optionsToKeep({ kind, policy }: PolicyEntry): Options {
  const { needRestart = [] } = descriptionOf(kind).config;
  return Object.fromEntries(needRestart.map((option) => [option, Reflect.get(policy!.settings, option)]));
}
