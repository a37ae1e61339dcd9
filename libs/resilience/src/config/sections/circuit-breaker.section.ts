import {
  CIRCUIT_BREAKER_DEFAULTS,
  CIRCUIT_BREAKER_RULES,
} from '../../core/circuit-breaker/circuit-breaker.options.js';
import { policyEntries, policySection } from './policy.section.js';

export const circuitBreakerSection = policySection(
  'Defaults for every `@CircuitBreaker`.',
  policyEntries(CIRCUIT_BREAKER_RULES, CIRCUIT_BREAKER_DEFAULTS, {
    failureRateThreshold: 'Opens at this percentage of failed calls.',
    slowCallRateThreshold: 'Opens at this percentage of slow calls, even if they succeed.',
    slowCallDurationThreshold: 'A call that takes longer is slow.',
    minimumNumberOfCalls: 'No verdict on fewer calls.',
    slidingWindowType: "Whether the window's size is in seconds or in calls.",
    slidingWindowSize: 'How many seconds or calls the rates are taken over.',
    waitDurationInOpenState: 'How long it refuses calls before it probes.',
    permittedNumberOfCallsInHalfOpenState: 'How many probes it admits.',
    maxWaitDurationInHalfOpenState: 'Opens again when all probes are out and give no verdict in this time.',
    recordExceptions: 'Only these errors count as failures. Unset: all but permanent errors.',
    ignoreExceptions: 'These errors count as nothing.',
    state: 'Holds the breaker open or closed.',
  }),
);
