export type { ConcurrencyLimitOptions } from './concurrency-limit.options.js';
export { ConcurrencyLimitExceededError, ConcurrencyLimitPolicy } from './concurrency-limit.policy.js';
