import {
  CIRCUIT_BREAKER_DEFAULTS,
  CIRCUIT_BREAKER_RULES,
} from '../../core/circuit-breaker/circuit-breaker.options.js';
import {
  CONCURRENCY_LIMIT_DEFAULTS,
  CONCURRENCY_LIMIT_RULES,
} from '../../core/concurrency-limit/concurrency-limit.options.js';
import {
  CircuitBreakerPolicy,
  ConcurrencyLimitPolicy,
  RateLimitPolicy,
  RetryPolicy,
  TimeLimitPolicy,
} from '../../core/index.js';
import type { OptionRules } from '../../core/options/read-options.js';
import type { Policies } from '../../core/pipeline.js';
import { RATE_LIMIT_DEFAULTS, RATE_LIMIT_RULES } from '../../core/rate-limit/rate-limit.options.js';
import { RETRY_CODE_RULES, RETRY_DEFAULTS, RETRY_RULES } from '../../core/retry/retry.options.js';
import { TIME_LIMIT_RULES } from '../../core/time-limit/time-limit.options.js';

export type Kind = keyof Policies;
export type PolicyOf<K extends Kind> = NonNullable<Policies[K]>;
export type Options = Readonly<Record<string, unknown>>;

interface KindInfo<K extends Kind> {
  readonly decorator: string;
  readonly section: string;
  readonly type: new (options: never) => PolicyOf<K>;
  readonly rules: OptionRules;
  readonly defaults: Options;
  /** The option that has no default. */
  readonly required?: string;
  /** Options under which it lets every call by, for code that asks for a policy whose section is off. */
  readonly off: Options;
}

/** All that the Nest layer knows of each policy. A new policy gets an entry here. */
export const KINDS: { readonly [K in Kind]: KindInfo<K> } = {
  retry: {
    decorator: '@Retryable',
    section: 'retry',
    type: RetryPolicy,
    rules: { ...RETRY_RULES, ...RETRY_CODE_RULES },
    defaults: RETRY_DEFAULTS,
    off: { maxRetries: 0 },
  },
  rateLimit: {
    decorator: '@RateLimit',
    section: 'rate-limit',
    type: RateLimitPolicy,
    rules: RATE_LIMIT_RULES,
    defaults: RATE_LIMIT_DEFAULTS,
    required: 'limit',
    off: { limit: 1_000_000_000, period: 1 },
  },
  concurrencyLimit: {
    decorator: '@ConcurrencyLimit',
    section: 'concurrency-limit',
    type: ConcurrencyLimitPolicy,
    rules: CONCURRENCY_LIMIT_RULES,
    defaults: CONCURRENCY_LIMIT_DEFAULTS,
    required: 'limit',
    off: { limit: Number.MAX_SAFE_INTEGER },
  },
  circuitBreaker: {
    decorator: '@CircuitBreaker',
    section: 'circuit-breaker',
    type: CircuitBreakerPolicy,
    rules: CIRCUIT_BREAKER_RULES,
    defaults: CIRCUIT_BREAKER_DEFAULTS,
    off: { state: 'forced-closed' },
  },
  timeLimit: {
    decorator: '@TimeLimit',
    section: 'time-limit',
    type: TimeLimitPolicy,
    rules: TIME_LIMIT_RULES,
    defaults: {},
    required: 'duration',
    off: { duration: Number.MAX_SAFE_INTEGER },
  },
};

export const ALL_KINDS = Object.keys(KINDS) as Kind[];
