export * from './config/index.js';
export * from './core/index.js';
export * from './decorators/policy.decorators.js';
export { type ResilienceEvent, ResilienceEvents } from './events/resilience-events.js';
export { ReadinessChecks } from './health/readiness-checks.js';
export { ResilienceHealthIndicator } from './health/resilience.health.js';
export { HttpClient, type HttpRequestInit, HttpStatusError } from './http/http-client.js';
export { getHttpClientToken, InjectHttpClient } from './http/http-clients.js';
export { Idempotent, type IdempotentOptions } from './idempotency/idempotent.decorator.js';
export type {
  ResilienceExtension,
  ResilienceModuleAsyncOptions,
  ResilienceModuleOptions,
} from './nest/module-options.js';
export type { ReloadResult } from './registry/config-reloader.js';
export type { PolicyReport } from './registry/describe.js';
export { CircuitBreakerRegistry, ResilienceRegistry } from './registry/registries.js';
export { ResilienceModule } from './resilience.module.js';
export { ConcurrencyLimitInterceptor, RetryInterceptor } from './routes/route.interceptors.js';
export { WarmupRegistry } from './warmup/warmup.registry.js';
