export { MethodRetryEvent } from './retry.events.js';
export type { RetryOptions } from './retry.options.js';
export { RetryPolicy, RetryTemplate } from './retry.policy.js';
