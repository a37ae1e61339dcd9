import { describePolicy } from '../../engine/description.js';
import { NO_LIMIT, TIME_LIMIT_OPTIONS, TimeLimitPolicy } from './time-limit.policy.js';

export const TIME_LIMIT = describePolicy({
  kind: 'timeLimit',
  type: TimeLimitPolicy,
  options: TIME_LIMIT_OPTIONS,
  decorator: { name: '@TimeLimit', shorthand: 'duration' },
  config: { whenOff: () => ({ duration: NO_LIMIT }) },
  series: [
    { name: 'time_limit_exceeded_total', help: 'Attempts that ran out of time.', value: ({ exceeded }) => exceeded },
  ],
  worstCase: ({ settings }, inner) => ({ ...inner, timeLimit: settings.duration, longest: settings.duration }),
});
