import { kebabCase } from '../config/spelling.js';
import type { Options } from '../core/engine/description.js';
import { ALL_KINDS, descriptionOf } from '../core/policy-kinds.js';
import type { PolicyCatalog } from './policy-catalog.js';
import type { PolicyEntry } from './policy-entry.js';
import { groupsOf, type PolicySettings } from './policy-settings.js';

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

export function describePolicies(policies: PolicyCatalog): PolicyReport[] {
  const inUse = ALL_KINDS.flatMap((kind) => policies.entriesOf(kind)).filter(({ policy }) => policy);
  return inUse.map((entry) => reportOn(entry, policies.settings));
}

function reportOn(entry: PolicyEntry, settings: PolicySettings): PolicyReport {
  const { kind, name, policy } = entry;
  const enabled = settings.isEnabled(kind);
  const state = enabled ? descriptionOf(kind).state?.(policy!) : undefined;
  const inEffect = enabled ? [...optionsInEffect(entry)] : [];
  const lines = inEffect.map(([path, value]) => {
    return [path.map(kebabCase).join('.'), { value: asData(value), source: sourceOf(entry, settings, path) }];
  });
  return { kind, name, enabled, state: state ?? {}, settings: Object.fromEntries(lines) };
}

/** The options of a group, such as a retry's `budget`, come one by one. */
function* optionsInEffect({ kind, policy }: PolicyEntry): Iterable<[path: string[], value: unknown]> {
  const { options, config } = descriptionOf(kind);
  for (const option of Object.keys(options.rules)) {
    const value: unknown = Reflect.get(policy!.settings, option);
    if (value === undefined) continue;
    if (!groupsOf(kind).includes(option)) {
      yield [[option], value];
      continue;
    }
    const group = { ...config.groups![option]!.defaults, ...(value as Options) };
    for (const [inner, innerValue] of Object.entries(group)) yield [[option, inner], innerValue];
  }
}

function sourceOf(entry: PolicyEntry, settings: PolicySettings, path: string[]): string {
  if (entry.isKeyed && path[0] === 'perKey') return `the key of ${descriptionOf(entry.kind).decorator.name}`;
  const { source, written } = entry.firstSource;
  return settings.sourceOf(entry.kind, entry.name, source, written, path);
}

/** Error lists may hold classes, and some options are functions. */
function asData(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asData);
  return typeof value === 'function' ? value.name || 'a function' : value;
}
