import type { Attempt } from '../../engine/attempt.js';
import { describePolicy, type Layers } from '../../engine/description.js';
import { KeyedStates, keySeries } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { PolicyError } from '../../engine/policy.error.js';
import { Policy } from '../../engine/policy.js';
import {
  CONCURRENCY_LIMIT_OPTIONS,
  type ConcurrencyLimitOptions,
  type ConcurrencyLimitSettings,
} from './concurrency-limit.options.js';
import { Semaphore } from './semaphore.js';

const EXPLANATIONS = {
  'queue-full': 'every slot is taken and its queue is full',
  'max-wait': 'no slot came free within maxWait',
  abandoned: 'its slots are held by abandoned calls whose work has not ended',
  're-entry': 're-entry would deadlock, since every holder would be waiting on a nested call that needs the same limit',
};

/** The concurrency limit refused the call, which was not made. */
export class ConcurrencyLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly reason: 'queue-full' | 'max-wait' | 'abandoned' | 're-entry' = 'queue-full',
  ) {
    const message = `Concurrency limit "${policy}" refused the call: ${EXPLANATIONS[reason]}.`;
    super('ConcurrencyLimitExceededError', policy, message);
  }
}

/** Bounds how many calls run at once. The others wait, first in first out. */
export class ConcurrencyLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: ConcurrencyLimitSettings;
  /** @internal */
  refused = 0;
  /** @internal */
  readonly states: KeyedStates<Semaphore> = new KeyedStates(this, () => new Semaphore(this));

  constructor(options: ConcurrencyLimitOptions) {
    super(CONCURRENCY_LIMIT_OPTIONS, options);
  }

  /** Calls that may run at once. That of an adaptive limit moves. */
  get limit(): number {
    return this.states.common.limit;
  }

  /** Slots in use, abandoned ones too. */
  get active(): number {
    return this.states.sum(({ active }) => active);
  }

  /** Callers waiting for a slot. */
  get queued(): number {
    return this.states.sum(({ queued }) => queued);
  }

  /** Slots whose caller timed out or aborted, and whose work has not ended. */
  get abandoned(): number {
    return this.states.sum(({ abandoned }) => abandoned);
  }

  /** @internal */
  refuse(attempt: Attempt, reason: ConcurrencyLimitExceededError['reason']): void {
    this.refused++;
    attempt.refuse(new ConcurrencyLimitExceededError(this.name, reason));
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this.states.guard((semaphore) => semaphore) };
  }

  /** @internal */
  protected override afterReconfigure(before: ConcurrencyLimitSettings): void {
    for (const semaphore of this.states.all()) semaphore.reconfigure(before);
  }

  /** @internal */
  override afterReload(): void {
    for (const semaphore of this.states.all()) semaphore.serveWaiters();
  }
}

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
  worstCase({ settings: { maxWait } }, inner) {
    if (maxWait === undefined) return { ...inner, hasUnboundedQueue: true };
    return { ...inner, longest: maxWait + inner.longest };
  },
});

/** A section's `adaptive` is meant for limits, and would give a lock a second holder. */
function keepingLocks({ section, decorator, instance }: Layers): Layers['section'] {
  const { adaptive: _adaptive, ...fixed } = section;
  const isLock = (instance.limit ?? decorator.limit ?? section.limit) === 1;
  return isLock ? fixed : section;
}
