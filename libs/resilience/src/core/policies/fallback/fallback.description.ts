import { describePolicy, type DecoratedMethod, type Options } from '../../engine/description.js';
import { stoppedSeries } from '../repeats.js';
import { FALLBACK_OPTIONS } from './fallback.options.js';
import { FallbackPolicy } from './fallback.policy.js';

export const FALLBACK = describePolicy({
  kind: 'fallback',
  type: FallbackPolicy,
  options: FALLBACK_OPTIONS,
  decorator: { name: '@Fallback', objectTo: missingHandler },
  config: { whenOff: ({ handler }) => ({ handler, when: () => false }) },
  series: [
    {
      name: 'fallback_calls_total',
      help: 'Failed calls that a fallback took over, by how its handler ended.',
      byOutcome: ({ counts }) => counts,
    },
    stoppedSeries('fallback'),
  ],
  worstCase: (_, inner) => ({ ...inner, plus: [...(inner.plus ?? []), 'its fallback'] }),
});

/** A misspelled name would otherwise show only in the first outage. */
function missingHandler({ handler }: Options, { holder }: DecoratedMethod): string | undefined {
  if (typeof handler !== 'string' || !holder) return undefined;
  const isMethod = typeof Reflect.get(holder, handler) === 'function';
  return isMethod ? undefined : `falls back on "${handler}", but its class has no such method`;
}
