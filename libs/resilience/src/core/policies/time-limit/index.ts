export { TimeLimitExceededError } from './time-limit.error.js';
export type { TimeLimitOptions } from './time-limit.options.js';
export { TimeLimitPolicy } from './time-limit.policy.js';
