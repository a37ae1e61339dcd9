import { describePolicy } from '../../engine/description.js';
import { keySeries } from '../../engine/keyed-states.js';
import { CIRCUIT_BREAKER_OPTIONS } from './circuit-breaker.options.js';
import { CircuitBreakerPolicy } from './circuit-breaker.policy.js';

const STATE_NUMBERS = { closed: 0, open: 1, 'half-open': 2 };

export const CIRCUIT_BREAKER = describePolicy({
  kind: 'circuitBreaker',
  type: CircuitBreakerPolicy,
  options: CIRCUIT_BREAKER_OPTIONS,
  decorator: { name: '@CircuitBreaker' },
  config: { needRestart: ['perKey'], whenOff: () => ({ state: 'forced-closed' }) },
  series: [
    {
      name: 'circuit_breaker_state',
      help: '0 closed, 1 open, 2 half-open.',
      aggregator: 'max',
      value: ({ state }) => STATE_NUMBERS[state],
    },
    {
      name: 'circuit_breaker_forced',
      help: '1 while an operator holds it open or closed.',
      aggregator: 'max',
      value: ({ mode }) => Number(mode !== 'auto'),
    },
    {
      name: 'circuit_breaker_failure_ratio',
      help: 'Share of failed calls.',
      aggregator: 'average',
      value: ({ rates }) => rates.failureRate / 100,
    },
    {
      name: 'circuit_breaker_slow_call_ratio',
      help: 'Share of slow calls.',
      aggregator: 'average',
      value: ({ rates }) => rates.slowCallRate / 100,
    },
    {
      name: 'circuit_breaker_slow_calls_total',
      help: 'Calls that were slow, failed or not.',
      value: ({ counts }) => counts.slow,
    },
    {
      name: 'circuit_breaker_calls_total',
      help: 'Calls, by what they counted as.',
      byOutcome: ({ counts: { success, failure, ignored, refused } }) => ({ success, failure, ignored, refused }),
    },
    {
      name: 'circuit_breaker_open_keys',
      help: 'Keys whose circuit is open or half-open.',
      value: ({ openKeys }) => openKeys,
    },
    ...keySeries('circuit_breaker'),
  ],
  state: ({ state, mode, rates, openKeys, diagnosis }) => ({ state, mode, ...rates, openKeys, ...diagnosis }),
});
