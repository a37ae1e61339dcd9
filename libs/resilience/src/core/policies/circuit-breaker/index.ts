export { type CircuitState, CircuitStateChangedEvent } from './circuit-breaker.events.js';
export type { CircuitBreakerOptions } from './circuit-breaker.options.js';
export { CircuitBreakerPolicy, CircuitOpenError } from './circuit-breaker.policy.js';
