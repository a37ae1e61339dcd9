export {
  CircuitBreaker,
  ConcurrencyLimit,
  Fallback,
  Hedge,
  RateLimit,
  Retryable,
  TimeLimit,
} from './decorators/policy.decorators.js';
export type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './module-options.js';
export type { ReloadResult } from './policies/config-reloader.js';
export type { PolicyReport } from './policies/describe.js';
export { CircuitBreakerRegistry, ResilienceRegistry } from './policies/registries.js';
export { type ResilienceEvent, ResilienceEvents } from './resilience-events.js';
export { ConcurrencyLimitInterceptor, RetryInterceptor } from './routes/route.interceptors.js';
