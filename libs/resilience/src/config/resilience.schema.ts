import { flag, text } from '../core/options/rules.js';
import { section, setting } from './schema.js';
import type { Input, Output } from './schema.types.js';
import { circuitBreakerSection } from './sections/circuit-breaker.section.js';
import { healthSection } from './sections/health.section.js';
import { httpSection } from './sections/http.section.js';
import { jobsSection } from './sections/jobs.section.js';
import { concurrencyLimitSection, rateLimitSection, timeLimitSection } from './sections/limits.section.js';
import { metricsSection } from './sections/metrics.section.js';
import { retrySection } from './sections/retry.section.js';
import { routesSection } from './sections/routes.section.js';
import { shutdownSection } from './sections/shutdown.section.js';
import { warmupSection } from './sections/warmup.section.js';

/** The one schema. The types, the validation, the JSON Schema and the reference all come from it. */
export const resilienceSchema = section('The settings of nestjs-resilience-starter.', {
  serviceName: setting(text, "The `service` label of every metric. Unset anywhere: the app's package name.", {
    fallback: 'spring.application.name',
  }),
  mapErrors: setting(flag, "Answers this library's uncaught errors with 503 or 504.", { default: true }),
  retry: retrySection,
  circuitBreaker: circuitBreakerSection,
  concurrencyLimit: concurrencyLimitSection,
  timeLimit: timeLimitSection,
  rateLimit: rateLimitSection,
  routes: routesSection,
  http: httpSection,
  warmup: warmupSection,
  health: healthSection,
  metrics: metricsSection,
  shutdown: shutdownSection,
  jobs: jobsSection,
});

/**
 * The resolved settings: camelCase keys, main spellings, durations in milliseconds.
 * A policy's section holds only what was written; the other sections have their defaults filled in.
 */
export type ResilienceSettings = Output<typeof resilienceSchema> & { serviceName: string };

/** The `resilience` subtree as an object, in camelCase or kebab-case. Error lists may hold classes too. */
export type ResilienceConfig = Input<typeof resilienceSchema>;
