export { ConcurrencyLimitExceededError } from './concurrency-limit.error.js';
export type { ConcurrencyLimitOptions } from './concurrency-limit.options.js';
export { ConcurrencyLimitPolicy } from './concurrency-limit.policy.js';
