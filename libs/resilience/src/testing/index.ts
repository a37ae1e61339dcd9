export { ManualClock } from './manual-clock.js';
export * from './jobs.js';
export { setCircuitState, skipRetryWaits } from './policies.js';
