export type { RateLimitOptions } from './rate-limit.options.js';
export { RateLimitExceededError, RateLimitPolicy } from './rate-limit.policy.js';
