import { CIRCUIT_BREAKER_DEFAULTS, CIRCUIT_BREAKER_RULES } from '../../core/circuit-breaker/circuit-breaker.options.js';
import * as concurrencyLimit from '../../core/concurrency-limit/concurrency-limit.options.js';
import type { ErrorMatcher } from '../../core/failure/error-filter.js';
import { type Alias, flag, type Rule } from '../../core/options/rules.js';
import { RATE_LIMIT_DEFAULTS, RATE_LIMIT_RULES } from '../../core/rate-limit/rate-limit.options.js';
import { BUDGET_DEFAULTS, BUDGET_RULES, RETRY_DEFAULTS, RETRY_RULES } from '../../core/retry/retry.options.js';
import { TIME_LIMIT_RULES } from '../../core/time-limit/time-limit.options.js';
import type { Entries, Inputs, Outputs, Schema, Written } from '../schema.js';
import { instances, optionalSection, section, setting } from '../schema.js';
import { kebabCase } from '../spelling.js';

type ValueOf<R> = R extends Rule<infer T> ? T : never;
type PolicyEntries<R> = {
  [K in keyof R]: R[K] extends Alias
    ? Schema<never, Written<number | ErrorMatcher[]>>
    : Schema<ValueOf<R[K]> | undefined, Written<ValueOf<R[K]>>>;
};
type Policy<E extends Entries> = E & {
  enabled: Schema<boolean, Written<boolean>>;
  instances: Schema<Record<string, Outputs<E>>, Record<string, Inputs<E>>>;
};

/** The core's rules as settings. No default is filled in: a decorator's options come between those and an instance's. */
function policyEntries<R extends Record<string, Rule<unknown>>>(
  rules: R,
  defaults: Partial<Record<keyof R, unknown>>,
  descriptions: { [K in keyof R as R[K] extends Alias ? never : K]: string } & { [K in keyof R]?: string },
): PolicyEntries<R> {
  const entries = Object.entries(rules).map(([key, rule]) => {
    const description = descriptions[key] ?? `The same as \`${kebabCase((rule as Alias).means)}\`.`;
    return [key, setting(rule, description, { otherwise: defaults[key] })];
  });
  return Object.fromEntries(entries);
}

function policySection<E extends Entries>(about: string, entries: E): Schema<Outputs<Policy<E>>, Inputs<Policy<E>>> {
  const instance = section('The settings of the policy with this name.', entries);
  return section<Policy<E>>(about, {
    enabled: setting(flag, 'False turns this policy off in the whole app, decorators included.', { default: true }),
    ...entries,
    instances: instances("Settings for one name. They win over the section's and over the decorator's.", instance),
  });
}

export const retrySection = policySection('Defaults for every `@Retryable`.', {
  ...policyEntries(RETRY_RULES, RETRY_DEFAULTS, {
    maxRetries: 'Retries after the first call.',
    maxAttempts: 'The same as `max-retries`, but counting the first call too.',
    delay: 'The first wait.',
    multiplier: 'Each wait is this many times the last.',
    maxDelay: 'The longest wait.',
    jitter: 'Spreads the waits. It is 20% where the delay comes from the configuration.',
    includes: "Only these errors are retried. Unset: all but permanent errors and this library's refusals.",
    excludes: 'These errors are never retried.',
    idempotent: 'When false, only errors that cannot have had an effect are retried.',
    maxDuration: 'No retry begins later than this after the call did.',
    retryExhausted: 'Retries even an error that an inner retry gave up on.',
  }),
  budget: optionalSection(
    "Caps the retries of all a policy's calls together. Off unless it is written.",
    policyEntries(BUDGET_RULES, BUDGET_DEFAULTS, {
      ratio: 'Retries allowed for each first attempt of the last 10 s.',
      minPerSecond: 'Retries allowed each second, whatever the traffic.',
    }),
  ),
});

export const circuitBreakerSection = policySection(
  'Defaults for every `@CircuitBreaker`.',
  policyEntries(CIRCUIT_BREAKER_RULES, CIRCUIT_BREAKER_DEFAULTS, {
    failureRateThreshold: 'Opens at this percentage of failed calls.',
    slowCallRateThreshold: 'Opens at this percentage of slow calls, even if they succeed.',
    slowCallDurationThreshold: 'A call that takes longer is slow.',
    minimumNumberOfCalls: 'No verdict on fewer calls.',
    slidingWindowType: "Whether the window's size is in seconds or in calls.",
    slidingWindowSize: 'How many seconds or calls the rates are taken over.',
    waitDurationInOpenState: 'How long it refuses calls before it probes.',
    permittedNumberOfCallsInHalfOpenState: 'How many probes it admits.',
    maxWaitDurationInHalfOpenState: 'Opens again when all probes are out and give no verdict in this time.',
    recordExceptions: 'Only these errors count as failures. Unset: all but permanent errors.',
    ignoreExceptions: 'These errors count as nothing.',
    state: 'Holds the breaker open or closed.',
  }),
);

export const concurrencyLimitSection = policySection(
  'Defaults for every `@ConcurrencyLimit`.',
  policyEntries(concurrencyLimit.CONCURRENCY_LIMIT_RULES, concurrencyLimit.CONCURRENCY_LIMIT_DEFAULTS, {
    limit: 'Calls that may run at once; 1 makes a lock.',
    maxQueue: 'Callers that may wait; 0 refuses instead. On a route the default is 1,000.',
    maxWait: 'A caller who has waited this long is refused. On a route the default is 30 s.',
  }),
);

export const timeLimitSection = policySection(
  'Defaults for every `@TimeLimit`.',
  policyEntries(TIME_LIMIT_RULES, {}, { duration: 'How long each attempt may take.' }),
);

export const rateLimitSection = policySection(
  'Defaults for every `@RateLimit`.',
  policyEntries(RATE_LIMIT_RULES, RATE_LIMIT_DEFAULTS, {
    limit: 'Calls in each period, and the size of the first burst.',
    period: 'The time in which `limit` calls are allowed.',
    maxWait: 'A caller who would wait longer is refused at once.',
  }),
);
