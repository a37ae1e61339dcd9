export type { FallbackOptions } from './fallback.options.js';
export { FallbackPolicy } from './fallback.policy.js';
