import { execute, type ExecuteOptions } from './call/call.js';
import { CallStats } from './call/call-stats.js';
import type { CallTracker } from './call/call-tracker.js';
import type { Work } from './call/context.js';
import type { Plan } from './call/plan.js';
import type { CircuitBreakerOptions } from './circuit-breaker/circuit-breaker.options.js';
import { CircuitBreakerPolicy } from './circuit-breaker/circuit-breaker.policy.js';
import type { ConcurrencyLimitOptions } from './concurrency-limit/concurrency-limit.options.js';
import { ConcurrencyLimitPolicy } from './concurrency-limit/concurrency-limit.policy.js';
import { POLICY_RULES, type PolicyOptions } from './options/policy.options.js';
import { readOptions } from './options/read-options.js';
import { callback, type Rule } from './options/rules.js';
import { Policy } from './policy.js';
import type { RateLimitOptions } from './rate-limit/rate-limit.options.js';
import { RateLimitPolicy } from './rate-limit/rate-limit.policy.js';
import type { RetryOptions } from './retry/retry.options.js';
import { RetryPolicy } from './retry/retry.policy.js';
import type { TimeLimitOptions } from './time-limit/time-limit.options.js';
import { TimeLimitPolicy } from './time-limit/time-limit.policy.js';
import { systemClock } from './time/clock.js';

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

/** @internal */
export interface Policies {
  retry?: RetryPolicy | undefined;
  rateLimit?: RateLimitPolicy | undefined;
  concurrencyLimit?: ConcurrencyLimitPolicy | undefined;
  circuitBreaker?: CircuitBreakerPolicy | undefined;
  timeLimit?: TimeLimitPolicy | undefined;
}

/** @internal */
export class PolicyPipeline implements Pipeline {
  readonly name: string;
  readonly stats = new CallStats();
  private readonly plan: Plan;

  constructor(
    readonly policies: Policies,
    { name = 'default', clock = systemClock, onEvent }: PolicyOptions,
    tracker?: CallTracker,
  ) {
    const { retry, rateLimit, concurrencyLimit, circuitBreaker, timeLimit } = policies;
    // An open circuit refuses before the call queues or spends a token.
    const earlyCheck = (rateLimit ?? concurrencyLimit) && circuitBreaker?.earlyCheck;
    const guards = [earlyCheck, rateLimit, concurrencyLimit, circuitBreaker, timeLimit];
    this.name = name;
    this.plan = {
      name,
      clock: retry?.clock ?? clock,
      retry,
      guards: guards.filter((guard) => guard !== undefined),
      stats: this.stats,
      onEvent,
      tracker,
    };
  }

  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return execute(this.plan, work, options);
  }
}

function entry(type: abstract new (options: never) => Policy): Rule<object> {
  return {
    expected: `options or a ${type.name}`,
    read(value) {
      const fits = value instanceof Policy ? value instanceof type : typeof value === 'object';
      return fits && value ? value : undefined;
    },
  };
}

const PIPELINE_RULES = {
  ...POLICY_RULES,
  retry: entry(RetryPolicy),
  rateLimit: entry(RateLimitPolicy),
  concurrencyLimit: entry(ConcurrencyLimitPolicy),
  circuitBreaker: entry(CircuitBreakerPolicy),
  timeLimit: entry(TimeLimitPolicy),
  random: callback<() => number>(),
};

/** Combines policies. Those given as options take the pipeline's name and clock. */
export function createPipeline(options: PipelineOptions = {}): Pipeline {
  const { name, clock, onEvent, random, ...given } = readOptions('createPipeline', PIPELINE_RULES, options);
  function policy<P>(type: new (options: never) => P, own: object | undefined, more?: object): P | undefined {
    if (own === undefined || own instanceof type) return own as P | undefined;
    const settings: Record<string, unknown> = { ...own };
    for (const [key, lent] of Object.entries({ name, clock, onEvent, ...more })) {
      if (settings[key] === undefined) settings[key] = lent;
    }
    return new type(settings as never);
  }
  const policies = {
    retry: policy(RetryPolicy, given.retry, { random }),
    rateLimit: policy(RateLimitPolicy, given.rateLimit),
    concurrencyLimit: policy(ConcurrencyLimitPolicy, given.concurrencyLimit),
    circuitBreaker: policy(CircuitBreakerPolicy, given.circuitBreaker),
    timeLimit: policy(TimeLimitPolicy, given.timeLimit),
  };
  return new PolicyPipeline(policies, { name: name ?? policies.retry?.name, clock, onEvent });
}
