import { flag, oneOf, positiveDuration, type Rule, text, wholeNumber } from '../../core/options/rules.js';
import { optionalSection, section, setting } from '../schema.js';
import { routePath, urlWith } from './rules.js';

const serverUrl = urlWith('a postgres:// or redis:// URL', 'postgres', 'postgresql', 'redis', 'rediss');

// Empty text is neither, so that a missing secret cannot put the jobs on a pod's temporary disk.
const storeUrl: Rule<string> = {
  expected: `${serverUrl.expected}, or the word embedded`,
  read: (value) => oneOf('embedded').read(value) ?? serverUrl.read(value),
};

export const jobsSection = optionalSection(
  'Durable jobs. Off unless the section is written.',
  {
    enabled: setting(flag, 'False turns jobs off though the section is there.', { default: true }),
    url: setting(storeUrl, 'The store. Required.'),
    queue: setting(text, 'Apps with the same queue share their jobs. Default: the service name.'),
    dataDir: setting(text, "The embedded store's folder.", { default: '.data/jobs' }),
    giveUpAfter: setting(positiveDuration, 'A job still postponed this long after the first time is Failed.', {
      default: '24h',
    }),
    keepSucceeded: setting(positiveDuration, 'A job is removed this long after it succeeded.', { default: '36h' }),
    worker: section('The worker in this process.', {
      enabled: setting(flag, 'False makes this instance enqueue only.', { default: true }),
      concurrency: setting(wholeNumber(1), 'Jobs that run at once.', { default: 10 }),
    }),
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
