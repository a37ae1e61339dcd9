import { describePolicy, type Layers, type WorstCase } from '../../engine/description.js';
import { stoppedSeries } from '../repeats.js';
import { backoff, spreadAbove } from './backoff.js';
import { LONGEST_RETRY_AFTER } from './retry-rules.js';
import { RETRY_OPTIONS, type RetrySettings } from './retry.options.js';
import { RetryPolicy } from './retry.policy.js';

/** In the worst case, each retry past this many counts with the wait of the last. */
const RETRIES_SUMMED = 100;

export const RETRY = describePolicy({
  kind: 'retry',
  type: RetryPolicy,
  options: RETRY_OPTIONS,
  decorator: {
    name: '@Retryable',
    objectTo: ({ whenResult }, { isObservable }) =>
      whenResult && isObservable ? 'returns an Observable, whose values whenResult cannot hold back' : undefined,
  },
  config: {
    adjust: (layers) => ({ defaults: withJitterForConfiguredDelay(layers), section: withoutBlanketPromise(layers) }),
    whenOff: ({ idempotent, classifiers }) => ({ maxRetries: 0, idempotent, classifiers }),
    // A job around the method must still not repeat it.
    staysWhenOff: ({ idempotent }) => idempotent === false,
  },
  series: [
    {
      name: 'retry_attempts_total',
      help: 'Attempts, the first too.',
      byMethodAndOutcome: (retry, method) => retry.countsIn(method),
    },
    stoppedSeries('retry'),
  ],
  worstCase,
});

/** A whole fleet shares a configured delay, and would otherwise retry in step. */
function withJitterForConfiguredDelay({ defaults, section, decorator, instance }: Layers): Layers['defaults'] {
  const isConfigured = 'delay' in instance || ('delay' in section && !('delay' in decorator));
  return isConfigured ? { ...defaults, jitter: '20%' } : defaults;
}

/** Only a method's own decorator or instance can promise that it checks before it acts. */
function withoutBlanketPromise({ section }: Layers): Layers['section'] {
  const { idempotent, ...others } = section;
  return idempotent ? others : section;
}

function worstCase({ settings }: RetryPolicy, attempt: WorstCase): WorstCase {
  const { maxRetries, maxDuration = Infinity } = settings;
  const summed = Math.min(maxRetries, RETRIES_SUMMED);
  let total = attempt.longest;
  for (let retry = 0; retry < summed; retry++) total += longestWait(settings, retry) + attempt.longest;
  if (maxRetries > summed) total += (maxRetries - summed) * (longestWait(settings, maxRetries - 1) + attempt.longest);
  return { ...attempt, attempts: maxRetries + 1, longest: Math.min(total, maxDuration + attempt.longest) };
}

/** Any failure may carry a `Retry-After`. */
function longestWait(settings: RetrySettings, retry: number): number {
  const asked = settings.maxDelay ?? spreadAbove(LONGEST_RETRY_AFTER, settings.jitter, Infinity, 1);
  return Math.max(backoff(settings, retry, 1), asked);
}
