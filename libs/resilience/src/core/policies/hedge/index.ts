export type { HedgeOptions } from './hedge.options.js';
export { HedgePolicy } from './hedge.policy.js';
