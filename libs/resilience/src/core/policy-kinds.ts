import type { PolicyDescription } from './engine/description.js';
import { CIRCUIT_BREAKER } from './policies/circuit-breaker/circuit-breaker.policy.js';
import { CONCURRENCY_LIMIT } from './policies/concurrency-limit/concurrency-limit.policy.js';
import { FALLBACK } from './policies/fallback/fallback.policy.js';
import { HEDGE } from './policies/hedge/hedge.policy.js';
import { RATE_LIMIT } from './policies/rate-limit/rate-limit.policy.js';
import { RETRY } from './policies/retry/retry.policy.js';
import { TIME_LIMIT } from './policies/time-limit/time-limit.policy.js';

/** Every policy, in the order that a call meets them. */
export const POLICIES = [FALLBACK, RETRY, HEDGE, RATE_LIMIT, CONCURRENCY_LIMIT, CIRCUIT_BREAKER, TIME_LIMIT] as const;

export type AnyDescription = (typeof POLICIES)[number];
export type Kind = AnyDescription['kind'];

type ClassOf<K extends Kind> = Extract<AnyDescription, { kind: K }>['type'];
export type PolicyOf<K extends Kind> = InstanceType<ClassOf<K>>;
export type OptionsOf<K extends Kind> = NonNullable<ConstructorParameters<ClassOf<K>>[0]>;

/** The list, for code that treats all policies alike. */
export const DESCRIPTIONS: readonly (PolicyDescription & { kind: Kind })[] = POLICIES;

export const ALL_KINDS = DESCRIPTIONS.map(({ kind }) => kind);

export function descriptionOf(kind: Kind): PolicyDescription {
  return DESCRIPTIONS[ALL_KINDS.indexOf(kind)]!;
}
