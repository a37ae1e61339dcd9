import { duration, flag, positiveDuration, type Rule, text, wholeNumber } from '../core/options/rules.js';
import { type Input, instances, list, type Output, section, setting } from './schema.js';
import { chaosSection } from './sections/chaos.section.js';
import { jobsSection, leaseDuration, schemaName } from './sections/jobs.section.js';
import { policySections } from './sections/policies.section.js';
import { orFalse, routePath, routePathOrFalse, serverUrl, textLike, urlWith } from './sections/rules.js';

const sharedLimitsSection = section('Where the rate limits that say `shared: true` are counted.', {
  url: setting(serverUrl, 'The store. Default: `jobs.url`.'),
  group: setting(text, 'Apps in one group share their limits of one name. Default: the service name.'),
  replicas: setting(wholeNumber(1), 'How many replicas to assume while the store has not yet been reached.', {
    default: 10,
  }),
});

const idempotencySection = section('Where `@Idempotent` keeps its keys and answers.', {
  url: setting(serverUrl, 'The store. Default: `jobs.url`.'),
  keep: setting(positiveDuration, 'A key is forgotten this long after its answer.', { default: '24h' }),
  lease: setting(leaseDuration, 'A handler whose process is silent for this long has an unknown outcome.', {
    default: '10s',
  }),
  schema: setting(schemaName, "The PostgreSQL schema of the table. Default: the jobs' in their store, else public."),
  migrate: setting(
    flag,
    "False leaves the table to the migrate command. Default: the jobs' in their store, else true.",
  ),
});

const methodAndPath = textLike('a method and a path, such as GET /reports/:id', /^[a-z]+\s+\S+$/i);

const route = section(
  'One endpoint.',
  {
    match: setting(methodAndPath, 'The method and the declared path, without prefix or version.', { required: true }),
    retry: setting(text, 'The name of a retry instance. For GET and HEAD only.'),
    concurrencyLimit: setting(text, 'The name of a concurrency limit instance.'),
  },
  {
    check({ match, retry, concurrencyLimit }) {
      if (!retry && !concurrencyLimit) return 'protects nothing. Give it a retry or a concurrency-limit.';
      const isSafeToRepeat = /^(GET|HEAD)\s/i.test(match);
      if (retry && !isSafeToRepeat) return `(${match}) cannot have a retry: only GET and HEAD are safe to run twice.`;
      return undefined;
    },
  },
);

const routesSection = list('Protects endpoints with no change to their code.', route);

const prefix = { ...routePath, expected: 'a path that begins with / and has no wildcard or parameter' };

const paths: Rule<string[]> = {
  expected: 'a list of paths',
  read(value) {
    if (!Array.isArray(value)) return undefined;
    const entries = value.map((entry) => prefix.read(entry));
    return entries.every((entry) => entry !== undefined) ? entries : undefined;
  },
};

const noPaths = { each: prefix, default: [] };

const loadSheddingSection = section('Answers 503 to the requests that the service has no time for.', {
  enabled: setting(flag, 'Turns load shedding on.', { default: false }),
  exempt: setting(paths, 'Path prefixes that are always served, as the health and metrics routes are.', noPaths),
  lowPriority: setting(paths, 'Path prefixes that are refused first.', noPaths),
});

const httpSection = section('The clients that `@InjectHttpClient` gives.', {
  enabled: setting(flag, 'False turns the HTTP clients off.', { default: true }),
  connectTimeout: setting(positiveDuration, 'How long a connection may take to open.', {
    default: '1s',
    fallback: 'spring.http.clients.connect-timeout',
  }),
  readTimeout: setting(positiveDuration, 'How long the server may stay silent. The default yields to a time limit.', {
    default: '2s',
    fallback: 'spring.http.clients.read-timeout',
  }),
  useEnvProxy: setting(flag, 'Follows the variables `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.', { default: false }),
  instances: instances(
    'Settings for one client, by its name.',
    section('The settings of the client with this name.', {
      baseUrl: setting(urlWith('an http:// or https:// URL', 'http', 'https'), 'Paths are joined to this.'),
      connectTimeout: setting(positiveDuration, "Replaces the section's `connect-timeout`."),
      readTimeout: setting(positiveDuration, "Replaces the section's `read-timeout`."),
      useEnvProxy: setting(flag, "Replaces the section's `use-env-proxy`."),
      idempotent: setting(flag, 'True says that its POST and PATCH requests are safe to repeat, as searches are.'),
    }),
  ),
});

const warmupSection = section(
  "Opens the database pools' connections before readiness passes. Off unless the section is written.",
  {
    enabled: setting(flag, 'False turns warmup off though the section is there.', { default: true }),
    connections: setting(
      wholeNumber(1),
      "Connections to open in each pool, never above its maximum. Unset: the pool's minimum, else 5.",
    ),
    query: setting(text, 'Runs on each connection.', { default: 'SELECT 1' }),
    timeout: setting(positiveDuration, 'How long one round may take.', { default: '10s' }),
    required: setting(flag, 'When false, readiness passes after the first round, whatever came of it.', {
      default: true,
    }),
  },
  { whenAbsent: { enabled: setting(flag, 'Off.', { default: false }) } },
);

const healthSection = section('The liveness and readiness routes.', {
  enabled: setting(flag, 'False turns the health checks off.', { default: true }),
  path: setting(routePathOrFalse, '`/live` and `/ready` mount under this; false mounts neither.', {
    default: '/health',
  }),
  timeout: setting(positiveDuration, 'A readiness check that takes longer counts as down.', { default: '1s' }),
});

const metricsSection = section('Prometheus metrics.', {
  enabled: setting(flag, 'False turns the metrics off.', { default: true }),
  path: setting(routePathOrFalse, 'Where they are served; false mounts no route.', { default: '/metrics' }),
  timeout: setting(positiveDuration, 'A collector that takes longer is left out of the scrape.', { default: '5s' }),
});

const requireSection = section(
  'What every guarded method must have. One that lacks it fails `check --app` and the start.',
  {
    timeLimit: setting(flag, 'Each has a time limit.', { default: false }),
    worstCase: setting(orFalse(positiveDuration), 'None can make its caller wait longer.', { default: false }),
  },
);

const managementSection = section('A port of their own for the probes and the metrics.', {
  port: setting(orFalse(wholeNumber(0, 65_535)), "False serves them on the app's port; 0 takes any free one.", {
    default: false,
  }),
  host: setting(text, 'The address that it listens on. Unset: all of them.'),
});

/** The one schema. The types, the validation, the JSON Schema and the reference all come from it. */
export const resilienceSchema = section('The settings of nestjs-resilience-starter.', {
  serviceName: setting(text, "Labels every metric. Default: the app's name.", { fallback: 'spring.application.name' }),
  mapErrors: setting(flag, "Answers this library's uncaught errors with 503 or 504.", { default: true }),
  ...policySections,
  require: requireSection,
  chaos: chaosSection,
  sharedLimits: sharedLimitsSection,
  routes: routesSection,
  idempotency: idempotencySection,
  loadShedding: loadSheddingSection,
  http: httpSection,
  warmup: warmupSection,
  health: healthSection,
  metrics: metricsSection,
  tracing: section('OpenTelemetry. It needs the package @opentelemetry/api.', {
    enabled: setting(flag, 'Makes each guarded call a span, and gives log lines fields.', { default: false }),
  }),
  propagation: section('Deadlines, hang-ups and "do not retry", from one service to the next.', {
    enabled: setting(flag, 'Stops work for a caller that has left, and passes its deadline on.', { default: false }),
  }),
  reload: section('Reconfiguring the policies while the app runs.', {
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
