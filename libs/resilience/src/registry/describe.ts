import { kebabCase } from '../config/spelling.js';
import type { Option, Options } from '../core/engine/options.js';
import { descriptionOf } from '../core/policy-kinds.js';
import { firstWritten, type PolicyCatalog, type PolicyEntry } from './policy-catalog.js';
import type { PolicySettings } from './policy-settings.js';

/** One policy as it is now. It is plain data, fit for JSON. */
export interface PolicyReport {
  /** As in `policy(kind, name)`. */
  readonly kind: string;
  readonly name: string;
  /** False while its section is turned off. */
  readonly enabled: boolean;
  /** Such as a breaker's `state` or a limit's `queued`. */
  readonly state: Readonly<Record<string, string | number | boolean | undefined>>;
  /** By config key. Durations are in milliseconds. `source` is a file and line, a variable, a decorator or `default`. */
  readonly settings: Readonly<Record<string, { readonly value: unknown; readonly source: string }>>;
}

export function describePolicies({ inUse, settings }: PolicyCatalog): PolicyReport[] {
  return inUse.map((entry) => {
    const { kind, name, policy } = entry;
    if (!settings.isEnabled(kind)) return { kind, name, enabled: false, state: {}, settings: {} };
    const state = descriptionOf(kind).state?.(policy!) ?? {};
    return { kind, name, enabled: true, state, settings: settingsOf(entry, settings) };
  });
}

/** The options of a group, such as a retry's `budget`, come one by one. */
function settingsOf(entry: PolicyEntry, settings: PolicySettings): PolicyReport['settings'] {
  const { options, decorator } = descriptionOf(entry.kind);
  const { sourceOf } = settings.resolve(entry.kind, entry.name, firstWritten(entry));
  const lines = Object.keys(options.rules).flatMap((option) => {
    const value: unknown = Reflect.get(entry.policy!.settings, option);
    const { group } = options.rules[option] as Option;
    if (value === undefined) return [];
    if (entry.isKeyed && option === 'perKey') return [['per-key', { value, source: `the key of ${decorator.name}` }]];
    if (!group) return [[kebabCase(option), { value: asData(value), source: sourceOf(option) }]];
    return Object.entries({ ...group.defaults, ...(value as Options) }).map(([key, inner]) => {
      return [kebabCase(`${option}.${key}`), { value: inner, source: sourceOf(option, key) }];
    });
  });
  return Object.fromEntries(lines);
}

/** Error lists may hold classes, and some options are functions. */
function asData(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asData);
  return typeof value === 'function' ? value.name || 'a function' : value;
}
