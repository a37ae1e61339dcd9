import { describePolicy } from '../../engine/description.js';
import { keySeries } from '../../engine/keyed-states.js';
import { MOST_TOKENS, RATE_LIMIT_OPTIONS } from './rate-limit.options.js';
import { RateLimitPolicy } from './rate-limit.policy.js';

export const RATE_LIMIT = describePolicy({
  kind: 'rateLimit',
  type: RateLimitPolicy,
  options: RATE_LIMIT_OPTIONS,
  decorator: { name: '@RateLimit' },
  config: { needRestart: ['perKey', 'shared'], whenOff: () => ({ limit: MOST_TOKENS, period: 1 }) },
  series: [
    { name: 'rate_limit_queued', help: 'Callers waiting for a token.', value: ({ queued }) => queued },
    { name: 'rate_limit_permitted_total', help: 'Calls that got a token.', value: ({ counts }) => counts.permitted },
    { name: 'rate_limit_refused_total', help: 'Calls that the limit refused.', value: ({ counts }) => counts.refused },
    ...keySeries('rate_limit'),
  ],
  state: ({ queued }) => ({ queued }),
  worstCase: ({ settings }, inner) => ({
    ...inner,
    longest: settings.maxWait + inner.longest,
    ...(settings.shared && { plus: ['its store'] }),
  }),
});
