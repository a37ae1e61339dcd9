export { ReadinessChecks } from './readiness-checks.js';
export { ResilienceHealthIndicator } from './resilience.health.js';
