import { isDeepStrictEqual } from 'node:util';
import { CallTracker } from '../core/engine/call-tracker.js';
import type { Options } from '../core/engine/options.js';
import type { AppServices } from '../core/engine/pipeline.js';
import type { PolicyOptions } from '../core/engine/options.js';
import type { Policy } from '../core/engine/policy.js';
import type { Classifiers } from '../core/failure/classifier.js';
import type { Chaos } from '../core/policies/chaos/chaos.js';
import { ALL_KINDS, descriptionOf, type Kind, type PolicyOf } from '../core/policy-kinds.js';
import type { Declaration } from './guarded-method.js';
import { instancesKey, type PolicySettings, type Written } from './policy-settings.js';

/** What an app's code says of one policy. With the settings, that is enough to build it. */
export interface PolicyEntry {
  readonly kind: Kind;
  /** The spelling in which it was first named. */
  readonly name: string;
  /** By the decorators that give it options, which must all agree. Those that only name it join in. */
  readonly written: Written[];
  /** Whether a decorator gives it a key. */
  isKeyed?: boolean;
  policy?: Policy;
}

type Services = AppServices & { readonly chaos?: Chaos };

/** One app's policies, by kind and name. Each is made when first needed, and only once. */
export class PolicyCatalog {
  readonly app: Services & { readonly tracker: CallTracker };
  private entries = new Map<string, PolicyEntry>();

  constructor(
    public settings: PolicySettings,
    /** Given to every policy. */
    readonly common: Omit<PolicyOptions, 'name'> = {},
    services: Services = {},
  ) {
    this.app = { ...services, tracker: new CallTracker() };
  }

  /** Those whose policy has been made. */
  get inUse(): PolicyEntry[] {
    return ALL_KINDS.flatMap((kind) => this.entriesOf(kind)).filter(({ policy }) => policy);
  }

  /** Notes what a decorator on `method` says. */
  declare({ kind, options, key }: Declaration, name: string, method: string): void {
    const entry = this.entryFor(kind, name);
    if (key) entry.isKeyed = true;
    if (Object.keys(options).length === 0 || entry.written.some((known) => known.options === options)) return;
    if (entry.policy) checkAgreement(entry, { method, options }, this.settings);
    entry.written.push({ method, options });
  }

  find(kind: Kind, name: string): PolicyEntry | undefined {
    return this.entries.get(identityOf(kind, name, this.settings));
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
    entry.policy ??= this.build(entry, this.settings);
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

  /** The options that the name gets while its section is on. */
  optionsOf(kind: Kind, name: string): Options {
    return this.settings.resolve(kind, name, firstWritten(this.entryFor(kind, name))).options;
  }

  /** Call it once the app's names are known. */
  refuseSecondSpellings(settings = this.settings): void {
    for (const kind of ALL_KINDS) settings.match(kind, this.names(kind)).refuseSecondSpellings();
  }

  /** Gives every policy the new settings in place. If they do not suit one or `verify` throws, none has changed. */
  reconfigure(settings: PolicySettings, verify: (asChanged: Map<Policy, Policy>) => void): void {
    this.refuseSecondSpellings(settings);
    const entries = this.entriesUnder(settings);
    const asChanged = new Map(this.inUse.map((entry) => [entry.policy!, this.build(entry, settings)]));
    verify(asChanged);

    this.settings = settings;
    this.entries = entries;
    for (const [policy, model] of asChanged) policy.reconfigure(model);
    for (const policy of asChanged.keys()) policy.afterReload();
  }

  /** A new instance changes what identifies the policies whose names it fits. */
  private entriesUnder(settings: PolicySettings): Map<string, PolicyEntry> {
    const entries = new Map<string, PolicyEntry>();
    for (const entry of this.entries.values()) {
      const { kind, name } = entry;
      const rival = entries.get(identityOf(kind, name, settings));
      if (rival) {
        const instance = `${instancesKey(kind)}.${settings.instanceName(kind, name)}`;
        throw new Error(`${instance} fits both "${rival.name}" and "${name}", and joining them takes a restart.`);
      }
      entries.set(identityOf(kind, name, settings), entry);
    }
    return entries;
  }

  private entriesOf(kind: Kind): PolicyEntry[] {
    return [...this.entries.values()].filter((entry) => entry.kind === kind);
  }

  private entryFor(kind: Kind, name: string): PolicyEntry {
    const entry = this.find(kind, name) ?? { kind, name, written: [] };
    this.entries.set(identityOf(kind, name, this.settings), entry);
    return entry;
  }

  private build(entry: PolicyEntry, settings: PolicySettings): Policy {
    const { kind, name, isKeyed, policy: running } = entry;
    const { type, decorator, config, options: spec } = descriptionOf(kind);
    for (const other of entry.written.slice(1)) checkAgreement(entry, other, settings);

    const whileOn = { ...settings.resolve(kind, name, firstWritten(entry)).options, ...(isKeyed && { perKey: true }) };
    const options: Record<string, unknown> = settings.isEnabled(kind) ? whileOn : config.whenOff(whileOn);
    if (running) for (const fixed of config.needRestart ?? []) options[fixed] = Reflect.get(running.settings, fixed);
    if (spec.required && options[spec.required] === undefined) {
      const advice = `Give it one, or set it in ${instancesKey(kind)}.${name}.`;
      throw new Error(`${decorator.name} "${name}" has no ${spec.required}. ${advice}`);
    }

    const classifiers = [...((options.classifiers ?? []) as Classifiers), ...(this.common.classifiers ?? [])];
    const policy = new type({ ...options, ...this.common, name, classifiers } as never);
    policy.app = this.app;
    return policy;
  }
}

/** A policy that no decorator gives options can still have been made, by a call that asked for its name. */
export function firstWritten({ written }: PolicyEntry): Written {
  return written[0] ?? { method: 'an earlier call', options: {} };
}

function identityOf(kind: Kind, name: string, settings: PolicySettings): string {
  return `${kind} ${settings.instanceName(kind, name) ?? name}`;
}

function checkAgreement(entry: PolicyEntry, other: Written, settings: PolicySettings): void {
  const { kind, name } = entry;
  const first = firstWritten(entry);
  const one = settings.resolve(kind, name, first).options;
  const another = settings.resolve(kind, name, other).options;
  const differing = Object.keys({ ...one, ...another }).filter((key) => !isDeepStrictEqual(one[key], another[key]));
  if (differing.length === 0) return;

  throw new Error(
    `${descriptionOf(kind).decorator.name} "${name}" has conflicting options on ${first.method} and ${other.method}: ` +
      `${differing.join(', ')}. Give the options in one place, and only the name in the others.`,
  );
}
