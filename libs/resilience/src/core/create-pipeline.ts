import type { ExecuteOptions, Work } from './call/context.js';
import type { CircuitBreakerOptions } from './circuit-breaker/circuit-breaker.options.js';
import { CircuitBreakerPolicy } from './circuit-breaker/circuit-breaker.policy.js';
import type { ConcurrencyLimitOptions } from './concurrency-limit/concurrency-limit.options.js';
import { ConcurrencyLimitPolicy } from './concurrency-limit/concurrency-limit.policy.js';
import { readOptions } from './options/read-options.js';
import { callback, objectWhere } from './options/rules.js';
import { PolicyPipeline } from './pipeline.js';
import { Policy, POLICY_RULES, type PolicyOptions } from './policy.js';
import type { RateLimitOptions } from './rate-limit/rate-limit.options.js';
import { RateLimitPolicy } from './rate-limit/rate-limit.policy.js';
import type { RetryOptions } from './retry/retry.options.js';
import { RetryPolicy } from './retry/retry.policy.js';
import type { TimeLimitOptions } from './time-limit/time-limit.options.js';
import { TimeLimitPolicy } from './time-limit/time-limit.policy.js';

/** Each policy is given as options, or as an instance to share with other pipelines. */
export interface PipelineOptions extends PolicyOptions {
  retry?: RetryOptions | RetryPolicy;
  rateLimit?: RateLimitOptions | RateLimitPolicy;
  concurrencyLimit?: ConcurrencyLimitOptions | ConcurrencyLimitPolicy;
  circuitBreaker?: CircuitBreakerOptions | CircuitBreakerPolicy;
  timeLimit?: TimeLimitOptions | TimeLimitPolicy;
  /** Draws the retry's jitter, from [0, 1). Default: `Math.random`. */
  random?: () => number;
}

/** Policies in their fixed order: retry, rate limit, concurrency limit, circuit breaker, time limit, the work. */
export interface Pipeline {
  readonly name: string;
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T>;
}

export type PolicyKind = Exclude<keyof PipelineOptions, keyof PolicyOptions | 'random'>;
export type Policies = { [Kind in PolicyKind]?: Extract<PipelineOptions[Kind], Policy> };

/** @internal */
export const POLICY_TYPES = [
  RetryPolicy,
  RateLimitPolicy,
  ConcurrencyLimitPolicy,
  CircuitBreakerPolicy,
  TimeLimitPolicy,
];

const ENTRY_RULES = POLICY_TYPES.map((type) => {
  const fits = (entry: object): boolean => entry instanceof type || !(entry instanceof Policy);
  return [type.spec.kind, objectWhere(`options or a ${type.name}`, fits)] as const;
});
const RULES = { ...POLICY_RULES, ...Object.fromEntries(ENTRY_RULES), random: callback() };

/** Combines policies. Those given as options take the pipeline's name and clock. */
export function createPipeline(options: PipelineOptions = {}): Pipeline {
  readOptions('createPipeline', RULES, options);
  const { name, clock, onEvent, random } = options;
  const policies: Record<string, Policy> = {};
  for (const type of POLICY_TYPES) {
    const entry = options[type.spec.kind];
    if (!entry) continue;
    const own = Object.fromEntries(Object.entries(entry).filter(([, value]) => value !== undefined));
    const lent = { name, clock, onEvent, ...(type === RetryPolicy && { random }) };
    policies[type.spec.kind] = entry instanceof Policy ? entry : new type({ ...lent, ...own } as never);
  }
  return new PolicyPipeline(policies, options);
}
