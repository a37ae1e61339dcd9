import { duration, flag, oneOf, positiveDuration, text, wholeNumber } from '../core/options/rules.js';
import { RETRY_RULES } from '../core/policies/retry/retry.options.js';
import { policySections } from './policy-sections.js';
import { type Input, instances, list, optionalSection, type Output, section, setting } from './schema.js';
import * as rules from './setting-rules.js';

const faults = section(
  'The faults of the method or the policy with this name.',
  {
    errorRate: setting(rules.rate, 'The share of attempts that get a 503, and do not run the method.'),
    lostReplyRate: setting(rules.rate, 'The share that run the method, and then get a dropped connection.'),
    latencyRate: setting(rules.rate, 'The share that first wait for `latency`.'),
    latency: setting(positiveDuration, 'How long they wait.'),
  },
  {
    check({ errorRate = 0, lostReplyRate = 0, latencyRate, latency }) {
      if ((latencyRate === undefined) !== (latency === undefined)) return 'needs latency and latency-rate together.';
      if (errorRate + lostReplyRate > 1) return 'has an error-rate and a lost-reply-rate of over 100% together.';
      return undefined;
    },
  },
);

const chaosSection = section('Injects faults into guarded methods, inside all their policies.', {
  enabled: setting(flag, 'Turns the faults on. It follows a reload.', { default: false }),
  until: setting(rules.time, 'When they end. With `NODE_ENV=production` it is required, and at most a day ahead.'),
  instances: instances('Faults, by the name of a method or of one of its policies.', faults),
});

const sharedLimitsSection = section('Where the rate limits that say `shared: true` are counted.', {
  url: setting(rules.serverUrl, 'The store. Default: `jobs.url`.'),
  group: setting(text, 'Apps in one group share their limits of one name. Default: the service name.'),
  replicas: setting(wholeNumber(1), 'How many replicas to assume while the store has not yet been reached.', {
    default: 10,
  }),
});

const idempotencySection = section('Where `@Idempotent` keeps its keys and answers.', {
  url: setting(rules.serverUrl, 'The store. Default: `jobs.url`.'),
  keep: setting(positiveDuration, 'A key is forgotten this long after its answer.', { default: '24h' }),
  lease: setting(rules.leaseDuration, 'A handler whose process is silent for this long has an unknown outcome.', {
    default: '10s',
  }),
  schema: setting(
    rules.schemaName,
    "The PostgreSQL schema of the table. Default: the jobs' in their store, else public.",
  ),
  migrate: setting(
    flag,
    "False leaves the table to the migrate command. Default: the jobs' in their store, else true.",
  ),
});

const route = section(
  'One endpoint.',
  {
    match: setting(rules.methodAndPath, 'The method and the declared path, without prefix or version.', {
      required: true,
    }),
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

const loadSheddingSection = section('Answers 503 to the requests that the service has no time for.', {
  enabled: setting(flag, 'Turns load shedding on.', { default: false }),
  exempt: setting(rules.pathPrefixes, 'Path prefixes that are always served, as the health and metrics routes are.', {
    default: [],
  }),
  lowPriority: setting(rules.pathPrefixes, 'Path prefixes that are refused first.', { default: [] }),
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
      baseUrl: setting(rules.httpUrl, 'Paths are joined to this.'),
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
  path: setting(rules.orFalse(rules.routePath), '`/live` and `/ready` mount under this; false mounts neither.', {
    default: '/health',
  }),
  timeout: setting(positiveDuration, 'A readiness check that takes longer counts as down.', { default: '1s' }),
});

const metricsSection = section('Prometheus metrics.', {
  enabled: setting(flag, 'False turns the metrics off.', { default: true }),
  path: setting(rules.orFalse(rules.routePath), 'Where they are served; false mounts no route.', {
    default: '/metrics',
  }),
  timeout: setting(positiveDuration, 'A collector that takes longer is left out of the scrape.', { default: '5s' }),
});

const requireSection = section(
  'What every guarded method must have. One that lacks it fails `check --app` and the start.',
  {
    timeLimit: setting(flag, 'Each has a time limit.', { default: false }),
    worstCase: setting(rules.orFalse(positiveDuration), 'None can make its caller wait longer.', { default: false }),
  },
);

const managementSection = section('A port of their own for the probes and the metrics.', {
  port: setting(rules.orFalse(wholeNumber(0, 65_535)), "False serves them on the app's port; 0 takes any free one.", {
    default: false,
  }),
  host: setting(text, 'The address that it listens on. Unset: all of them.'),
});

const jobInstance = section('The settings of the job with this type.', {
  retries: setting(RETRY_RULES.maxRetries, 'Attempts after the first.'),
  delay: setting(RETRY_RULES.delay, 'The first wait.'),
  multiplier: setting(RETRY_RULES.multiplier, 'Each wait is this many times the last.'),
  maxDelay: setting(RETRY_RULES.maxDelay, 'The longest wait.'),
  jitter: setting(RETRY_RULES.jitter, 'Spreads the waits.'),
  idempotent: setting(flag, 'False never repeats a run that may have had its effect; true says that it checks first.'),
});

const lane = section('The lane that `@Job({ queue })` names.', {
  concurrency: setting(wholeNumber(1), 'Its jobs that one instance runs at once. Default: worker.concurrency.'),
});

const schedule = section(
  'The schedule with this id.',
  {
    cron: setting(text, 'A cron expression of five fields, or six with seconds first.'),
    every: setting(positiveDuration, 'The time between ticks.'),
    enabled: setting(flag, 'False stops the schedule.'),
  },
  {
    check: ({ cron, every }) =>
      cron !== undefined && every !== undefined ? 'takes cron or every, not both.' : undefined,
  },
);

const jobsSection = optionalSection(
  'Durable jobs. Off unless the section is written.',
  {
    enabled: setting(flag, 'False turns jobs off though the section is there.', { default: true }),
    url: setting(rules.storeUrl, 'The store. Required.'),
    queue: setting(text, 'Apps with the same queue share their jobs. Default: the service name.'),
    schema: setting(rules.schemaName, 'The PostgreSQL schema that holds the jobs.', { default: 'bullmq' }),
    migrate: setting(flag, 'False leaves creating and upgrading the schema to the migrate command.', { default: true }),
    dataDir: setting(text, "The embedded store's folder.", { default: '.data/jobs' }),
    giveUpAfter: setting(positiveDuration, 'A job still postponed this long after the first time is Failed.', {
      default: '24h',
    }),
    keepSucceeded: setting(positiveDuration, 'A job is removed this long after it succeeded.', { default: '36h' }),
    worker: section('The worker in this process.', {
      enabled: setting(flag, 'False makes this instance enqueue only.', { default: true }),
      concurrency: setting(wholeNumber(1), 'Jobs of one lane that run at once.', { default: 10 }),
      lease: setting(rules.leaseDuration, 'A worker that is silent for this long loses its jobs to another.', {
        default: '10s',
      }),
      hungAfter: setting(positiveDuration, 'A job that has run this long is logged, and counted as hung.', {
        default: '15m',
      }),
    }),
    instances: instances("Settings for one type of job. They win over the decorator's.", jobInstance),
    queues: instances('Lanes, each with workers of its own.', lane),
    recurring: instances("Settings for one `@Recurring`. They win over the decorator's.", schedule),
    dashboard: section('The dashboard. It needs credentials, an `authorize` function or `access: local`.', {
      enabled: setting(flag, 'Mounts the dashboard.', { default: false }),
      path: setting(rules.routePath, 'Where it mounts.', { default: '/jobs' }),
      access: setting(oneOf('local'), 'Serves direct loopback requests, and no others, without credentials.'),
      username: setting(text, 'For HTTP Basic authentication.'),
      password: setting(text, 'For HTTP Basic authentication.', { secret: true }),
    }),
  },
  {
    check: ({ enabled, url }) =>
      enabled && url === undefined ? `needs a url: ${rules.storeUrl.expected}.` : undefined,
  },
);

/** The one schema. The types, the validation, the JSON Schema and the reference all come from it. */
export const resilienceSchema = section('The settings of nestjs-resilience-starter.', {
  serviceName: setting(text, "Labels every metric. Default: the app's name.", { fallback: 'spring.application.name' }),
  mapErrors: setting(flag, "Answers this library's uncaught errors with 503 or 504.", { default: true }),
  ...policySections,
  require: requireSection,
  chaos: chaosSection,
  sharedLimits: sharedLimitsSection,
  routes: list('Protects endpoints with no change to their code.', route),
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
