export { createPipeline, type Pipeline, type PipelineOptions } from './create-pipeline.js';
export type { ExecuteOptions } from './engine/call.js';
export { type AttemptContext, currentAttempt, detached } from './engine/scope.js';
export type { PolicyEvent } from './engine/events.js';
export type { KeyOptions } from './engine/keys.js';
export type { Classification, Classifier } from './failure/classifier.js';
export { classify } from './failure/classify.js';
export { PermanentError } from './failure/permanent.error.js';
export { timeLeft } from './outgoing.js';
export { CircuitStateChangedEvent } from './policies/circuit-breaker/circuit.js';
export type { CircuitState } from './policies/circuit-breaker/phase.js';
export type { CircuitBreakerOptions } from './policies/circuit-breaker/circuit-breaker.options.js';
export { CircuitBreakerPolicy, CircuitOpenError } from './policies/circuit-breaker/circuit-breaker.policy.js';
export type { ConcurrencyLimitOptions } from './policies/concurrency-limit/concurrency-limit.options.js';
export {
  ConcurrencyLimitExceededError,
  ConcurrencyLimitPolicy,
} from './policies/concurrency-limit/concurrency-limit.policy.js';
export { type FallbackOptions, FallbackPolicy } from './policies/fallback/fallback.policy.js';
export { type HedgeOptions, HedgePolicy } from './policies/hedge/hedge.policy.js';
export type { RateLimitOptions } from './policies/rate-limit/rate-limit.options.js';
export { RateLimitExceededError, RateLimitPolicy } from './policies/rate-limit/rate-limit.policy.js';
export { NestedEffectEvent } from './policies/repeats.js';
export { MethodRetryEvent } from './policies/retry/retry.events.js';
export type { RetryOptions } from './policies/retry/retry.options.js';
export { RetryPolicy, RetryTemplate } from './policies/retry/retry.policy.js';
export {
  TimeLimitExceededError,
  type TimeLimitOptions,
  TimeLimitPolicy,
} from './policies/time-limit/time-limit.policy.js';
export type { Clock, Timer } from './time/clock.js';
export { type Duration, parseDuration } from './time/duration.js';
