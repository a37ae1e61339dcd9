export { RateLimitExceededError } from './rate-limit.error.js';
export type { RateLimitOptions } from './rate-limit.options.js';
export { RateLimitPolicy } from './rate-limit.policy.js';
