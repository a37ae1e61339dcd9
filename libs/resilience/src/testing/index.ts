export { ManualClock } from './manual-clock.js';
export * from './jobs.js';
export { setCircuitState, skipRetryWaits } from './policies.js';
export { type RehearsalResult, rehearse, type RehearseOptions } from './rehearse.js';
