export type { ExecuteOptions } from './call/call.js';
export { type AttemptContext, currentAttempt } from './call/context.js';
export type { CircuitBreakerOptions } from './circuit-breaker/circuit-breaker.options.js';
export { CircuitBreakerPolicy } from './circuit-breaker/circuit-breaker.policy.js';
export type { ConcurrencyLimitOptions } from './concurrency-limit/concurrency-limit.options.js';
export { ConcurrencyLimitPolicy } from './concurrency-limit/concurrency-limit.policy.js';
export {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  PermanentError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from './errors.js';
export { type CircuitState, CircuitStateChangedEvent, MethodRetryEvent, type PolicyEvent } from './events.js';
export { type Classification, classify } from './failure/classify.js';
export { createPipeline, type Pipeline, type PipelineOptions } from './pipeline.js';
export type { RateLimitOptions } from './rate-limit/rate-limit.options.js';
export { RateLimitPolicy } from './rate-limit/rate-limit.policy.js';
export { RetryTemplate } from './retry/retry-template.js';
export type { RetryOptions } from './retry/retry.options.js';
export { RetryPolicy } from './retry/retry.policy.js';
export type { TimeLimitOptions } from './time-limit/time-limit.options.js';
export { TimeLimitPolicy } from './time-limit/time-limit.policy.js';
export type { Clock, Timer } from './time/clock.js';
export type { Duration } from './time/duration.js';
