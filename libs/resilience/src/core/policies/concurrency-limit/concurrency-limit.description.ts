import { describePolicy, type Layers, type WorstCase } from '../../engine/description.js';
import { keySeries } from '../../engine/keyed-states.js';
import { CONCURRENCY_LIMIT_OPTIONS } from './concurrency-limit.options.js';
import { ConcurrencyLimitPolicy } from './concurrency-limit.policy.js';

/** Each queued request holds a socket and a waiting user, so routes queue fewer, and not for ever. */
const ROUTE_DEFAULTS = { maxQueue: 1000, maxWait: 30_000 };

export const CONCURRENCY_LIMIT = describePolicy({
  kind: 'concurrencyLimit',
  type: ConcurrencyLimitPolicy,
  options: CONCURRENCY_LIMIT_OPTIONS,
  decorator: { name: '@ConcurrencyLimit', shorthand: 'limit' },
  config: {
    needRestart: ['perKey'],
    adjust: (layers) => ({
      defaults: layers.isOnRoute ? ROUTE_DEFAULTS : layers.defaults,
      section: keepingLocks(layers),
    }),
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
});

/** A section's `adaptive` is meant for limits, and would give a lock a second holder. */
function keepingLocks({ section, decorator, instance }: Layers): Layers['section'] {
  const { adaptive: _adaptive, ...fixed } = section;
  const isLock = (instance.limit ?? decorator.limit ?? section.limit) === 1;
  return isLock ? fixed : section;
}

function worstCase({ settings }: ConcurrencyLimitPolicy, inner: WorstCase): WorstCase {
  if (settings.maxWait === undefined) return { ...inner, hasUnboundedQueue: true };
  return { ...inner, longest: settings.maxWait + inner.longest };
}
