import { duration, flag, text } from '../core/options/rules.js';
import { type Input, type Output, section, setting } from './schema.js';
import { healthSection } from './sections/health.section.js';
import { httpSection } from './sections/http.section.js';
import { jobsSection } from './sections/jobs.section.js';
import { loadSheddingSection } from './sections/load-shedding.section.js';
import { managementSection } from './sections/management.section.js';
import { metricsSection } from './sections/metrics.section.js';
import { policySections } from './sections/policies.section.js';
import { routesSection } from './sections/routes.section.js';
import { sharedLimitsSection } from './sections/shared-limits.section.js';
import { warmupSection } from './sections/warmup.section.js';

/** The one schema. The types, the validation, the JSON Schema and the reference all come from it. */
export const resilienceSchema = section('The settings of nestjs-resilience-starter.', {
  serviceName: setting(text, "Labels every metric. Default: the app's name.", { fallback: 'spring.application.name' }),
  mapErrors: setting(flag, "Answers this library's uncaught errors with 503 or 504.", { default: true }),
  ...policySections,
  sharedLimits: sharedLimitsSection,
  routes: routesSection,
  loadShedding: loadSheddingSection,
  http: httpSection,
  warmup: warmupSection,
  health: healthSection,
  metrics: metricsSection,
  tracing: section('OpenTelemetry. It needs the package @opentelemetry/api.', {
    enabled: setting(flag, 'Makes each guarded call a span, and gives log lines fields.', { default: false }),
  }),
  reload: section('Retuning the policies while the app runs.', {
    enabled: setting(flag, 'Watches the config files, and applies a change within 2 s.', { default: false }),
  }),
  management: managementSection,
  shutdown: section('What happens between the signal to stop and the exit.', {
    delay: setting(duration, 'Traffic is served this long after readiness fails; 5s suits Kubernetes.', { default: 0 }),
    grace: setting(duration, 'How long running calls and jobs then get to finish.', { default: '20s' }),
  }),
  jobs: jobsSection,
});

/**
 * The resolved settings: camelCase keys, main spellings, durations in milliseconds.
 * A policy's section holds only what was written; the other sections have their defaults filled in.
 */
export type ResilienceSettings = Output<typeof resilienceSchema> & { serviceName: string };

/** The `resilience` subtree as an object, in camelCase or kebab-case. Error lists may hold classes too. */
export type ResilienceConfig = Input<typeof resilienceSchema>;
