import { kebabCase } from '../../config/spelling.js';
import { POLICY_TYPES, type Policies, type PolicyKind } from '../../core/create-pipeline.js';
import type { Policy, PolicySpec } from '../../core/policy.js';

export type Kind = PolicyKind;
export type PolicyOf<K extends Kind> = NonNullable<Policies[K]>;
export type Options = Readonly<Record<string, unknown>>;

/** Each kind's decorator, and options that let every call by, for code that asks for a policy that is turned off. */
const IN_NEST: Record<Kind, { decorator: string; off: Options }> = {
  retry: { decorator: '@Retryable', off: { maxRetries: 0 } },
  rateLimit: { decorator: '@RateLimit', off: { limit: 1_000_000_000, period: 1 } },
  concurrencyLimit: { decorator: '@ConcurrencyLimit', off: { limit: Number.MAX_SAFE_INTEGER } },
  circuitBreaker: { decorator: '@CircuitBreaker', off: { state: 'forced-closed' } },
  timeLimit: { decorator: '@TimeLimit', off: { duration: Number.MAX_SAFE_INTEGER } },
};

const KINDS = POLICY_TYPES.map((type) => ({ ...type.spec, ...IN_NEST[type.spec.kind], type }));

/** @internal */
export const ALL_KINDS = POLICY_TYPES.map((type) => type.spec.kind);

/** @internal */
export function about(kind: Kind): PolicySpec & (typeof IN_NEST)[Kind] & { type: new (options: never) => Policy } {
  return KINDS[ALL_KINDS.indexOf(kind)]!;
}

export function instancesKey(kind: Kind): string {
  return `resilience.${kebabCase(kind)}.instances`;
}
