import type { PolicyDescription, WorstCase } from '../../engine/description.js';
import { keySeries } from '../../engine/key-series.js';
import { KEY_HELP } from '../../engine/keys.js';
import { CONCURRENCY_LIMIT_OPTIONS } from './concurrency-limit.options.js';
import { ConcurrencyLimitPolicy } from './concurrency-limit.policy.js';

/** Each queued request holds a socket and a waiting user, so routes queue fewer, and not for ever. */
const ROUTE_DEFAULTS = { maxQueue: 1000, maxWait: 30_000 };

export const CONCURRENCY_LIMIT = {
  kind: 'concurrencyLimit',
  type: ConcurrencyLimitPolicy,
  options: CONCURRENCY_LIMIT_OPTIONS,
  decorator: { name: '@ConcurrencyLimit', shorthand: 'limit' },
  config: {
    rules: CONCURRENCY_LIMIT_OPTIONS.rules,
    defaults: CONCURRENCY_LIMIT_OPTIONS.defaults,
    help: {
      limit: 'Calls that may run at once; 1 makes a lock.',
      maxQueue: 'Callers that may wait; 0 refuses instead. On a route the default is 1,000.',
      maxWait: 'A caller who has waited this long is refused. On a route the default is 30 s.',
      ...KEY_HELP,
    },
    needRestart: ['perKey'],
    adjust: ({ isOnRoute }) => (isOnRoute ? { defaults: ROUTE_DEFAULTS } : {}),
    whenOff: () => ({ limit: Number.MAX_SAFE_INTEGER }),
    lostWhenOff: ({ limit }) => (limit === 1 ? 'the lock' : undefined),
  },
  series: [
    { name: 'concurrency_limit_slots', help: 'Calls that may run at once.', value: ({ limit }) => limit },
    { name: 'concurrency_limit_active', help: 'Slots in use, abandoned ones too.', value: ({ active }) => active },
    { name: 'concurrency_limit_queued', help: 'Callers waiting for a slot.', value: ({ queued }) => queued },
    {
      name: 'concurrency_limit_abandoned',
      help: 'Slots held by work that nobody awaits.',
      value: ({ abandoned }) => abandoned,
    },
    { name: 'concurrency_limit_refused_total', help: 'Calls that the limit refused.', value: ({ refused }) => refused },
    ...keySeries('concurrency_limit'),
  ],
  state: ({ limit, active, queued, abandoned }) => ({ limit, active, queued, abandoned }),
  worstCase,
} as const satisfies PolicyDescription<ConcurrencyLimitPolicy>;

function worstCase({ settings }: ConcurrencyLimitPolicy, inner: WorstCase): WorstCase {
  if (settings.maxWait === undefined) return { ...inner, hasUnboundedQueue: true };
  return { ...inner, longest: settings.maxWait + inner.longest };
}
