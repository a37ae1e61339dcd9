import {
  CONCURRENCY_LIMIT_DEFAULTS,
  CONCURRENCY_LIMIT_RULES,
} from '../../core/concurrency-limit/concurrency-limit.options.js';
import { RATE_LIMIT_DEFAULTS, RATE_LIMIT_RULES } from '../../core/rate-limit/rate-limit.options.js';
import { TIME_LIMIT_RULES } from '../../core/time-limit/time-limit.options.js';
import { policyEntries, policySection } from './policy.section.js';

export const concurrencyLimitSection = policySection(
  'Defaults for every `@ConcurrencyLimit`.',
  policyEntries(CONCURRENCY_LIMIT_RULES, CONCURRENCY_LIMIT_DEFAULTS, {
    limit: 'Calls that may run at once; 1 makes a lock.',
    maxQueue: 'Callers that may wait; 0 refuses instead. On a route the default is 1,000.',
    maxWait: 'A caller who has waited this long is refused. On a route the default is 30 s.',
  }),
);

export const timeLimitSection = policySection(
  'Defaults for every `@TimeLimit`.',
  policyEntries(TIME_LIMIT_RULES, {}, { duration: 'How long each attempt may take.' }),
);

export const rateLimitSection = policySection(
  'Defaults for every `@RateLimit`.',
  policyEntries(RATE_LIMIT_RULES, RATE_LIMIT_DEFAULTS, {
    limit: 'Calls in each period, and the size of the first burst.',
    period: 'The time in which `limit` calls are allowed.',
    maxWait: 'A caller who would wait longer is refused at once.',
  }),
);
