import { describePolicy, type WorstCase } from '../../engine/description.js';
import { stoppedSeries } from '../repeats.js';
import { HEDGE_OPTIONS } from './hedge.options.js';
import { HedgePolicy } from './hedge.policy.js';

export const HEDGE = describePolicy({
  kind: 'hedge',
  type: HedgePolicy,
  options: HEDGE_OPTIONS,
  decorator: {
    name: '@Hedge',
    shorthand: 'delay',
    objectTo: (_options, { isObservable }) =>
      isObservable ? 'returns an Observable, whose values a hedge would send twice' : undefined,
  },
  config: { whenOff: () => ({ delay: 1, maxHedges: 0 }) },
  series: [
    { name: 'hedge_started_total', help: 'Hedges that were started.', value: ({ counts }) => counts.started },
    { name: 'hedge_won_total', help: 'Hedges that gave the answer.', value: ({ counts }) => counts.won },
    { name: 'hedge_denied_total', help: 'Hedges that the budget did not allow.', value: ({ counts }) => counts.denied },
    stoppedSeries('hedge'),
  ],
  worstCase,
});

function worstCase({ settings }: HedgePolicy, attempt: WorstCase): WorstCase {
  const hedges = settings.delay < attempt.longest ? settings.maxHedges : 0;
  // No hedge starts while the attempt before it is queued.
  const queued = attempt.timeLimit === undefined ? 0 : attempt.longest - attempt.timeLimit;
  return { ...attempt, longest: hedges * (queued + settings.delay) + attempt.longest };
}
