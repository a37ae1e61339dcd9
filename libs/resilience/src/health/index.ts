export { CircuitBreakerHealthIndicator } from './circuit-breaker.health.js';
export type { HealthResult } from './health-result.js';
export { type ReadinessCheck, ReadinessChecks } from './readiness-checks.js';
export { ShutdownHealthIndicator } from './shutdown.health.js';
export { WarmupHealthIndicator } from './warmup.health.js';
