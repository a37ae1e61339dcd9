import { flag, oneOf, positiveDuration, type Rule, text, wholeNumber } from '../../core/options/rules.js';
import { RETRY_RULES } from '../../core/policies/retry/retry.options.js';
import { instances, optionalSection, section, setting } from '../schema.js';
import { routePath, serverUrl, textLike } from './rules.js';

// Empty text is neither, so that a missing secret cannot put the jobs on a pod's temporary disk.
const storeUrl: Rule<string> = {
  expected: `${serverUrl.expected}, or the word embedded`,
  read: (value) => oneOf('embedded').read(value) ?? serverUrl.read(value),
};

export const schemaName = textLike(
  'up to 63 letters, digits and underscores, with no digit first',
  /^[a-z_]\w{0,62}$/i,
);

export const leaseDuration: Rule<number> = {
  expected: 'a duration from 1s to 1d',
  read(value) {
    const durationMs = positiveDuration.read(value);
    return durationMs !== undefined && durationMs >= 1000 && durationMs <= 86_400_000 ? durationMs : undefined;
  },
};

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

export const jobsSection = optionalSection(
  'Durable jobs. Off unless the section is written.',
  {
    enabled: setting(flag, 'False turns jobs off though the section is there.', { default: true }),
    url: setting(storeUrl, 'The store. Required.'),
    queue: setting(text, 'Apps with the same queue share their jobs. Default: the service name.'),
    schema: setting(schemaName, 'The PostgreSQL schema that holds the jobs.', { default: 'bullmq' }),
    migrate: setting(flag, 'False leaves creating and upgrading the schema to the migrate command.', { default: true }),
    dataDir: setting(text, "The embedded store's folder.", { default: '.data/jobs' }),
    giveUpAfter: setting(positiveDuration, 'A job still postponed this long after the first time is Failed.', {
      default: '24h',
    }),
    keepSucceeded: setting(positiveDuration, 'A job is removed this long after it succeeded.', { default: '36h' }),
    worker: section('The worker in this process.', {
      enabled: setting(flag, 'False makes this instance enqueue only.', { default: true }),
      concurrency: setting(wholeNumber(1), 'Jobs of one lane that run at once.', { default: 10 }),
      lease: setting(leaseDuration, 'A worker that is silent for this long loses its jobs to another.', {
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
      path: setting(routePath, 'Where it mounts.', { default: '/jobs' }),
      access: setting(oneOf('local'), 'Serves direct loopback requests, and no others, without credentials.'),
      username: setting(text, 'For HTTP Basic authentication.'),
      password: setting(text, 'For HTTP Basic authentication.', { secret: true }),
    }),
  },
  { check: ({ enabled, url }) => (enabled && url === undefined ? `needs a url: ${storeUrl.expected}.` : undefined) },
);
