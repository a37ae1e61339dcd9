export { type CircuitState, CircuitStateChangedEvent } from './circuit-breaker.events.js';
export type { CircuitBreakerOptions } from './circuit-breaker.options.js';
export { CircuitBreakerPolicy } from './circuit-breaker.policy.js';
export { CircuitOpenError } from './circuit-open.error.js';
