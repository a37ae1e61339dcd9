export { TimeLimitExceededError, type TimeLimitOptions, TimeLimitPolicy } from './time-limit.policy.js';
