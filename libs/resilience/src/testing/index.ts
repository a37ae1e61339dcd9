export { ManualClock } from './manual-clock.js';
export * from './jobs.js';
