import {
  BUDGET_DEFAULTS,
  BUDGET_RULES,
  RETRY_DEFAULTS,
  RETRY_RULES,
} from '../../core/retry/retry.options.js';
import { optionalSection } from '../schema.js';
import { policyEntries, policySection } from './policy.section.js';

export const retrySection = policySection('Defaults for every `@Retryable`.', {
  ...policyEntries(RETRY_RULES, RETRY_DEFAULTS, {
    maxRetries: 'Retries after the first call.',
    maxAttempts: 'The same as `max-retries`, but counting the first call too.',
    delay: 'The first wait.',
    multiplier: 'Each wait is this many times the last.',
    maxDelay: 'The longest wait.',
    jitter: 'Spreads the waits. It is 20% where the delay comes from the configuration.',
    includes: "Only these errors are retried. Unset: all but permanent errors and this library's refusals.",
    excludes: 'These errors are never retried.',
    idempotent: 'When false, only errors that cannot have had an effect are retried.',
    maxDuration: 'No retry begins later than this after the call did.',
    retryExhausted: 'Retries even an error that an inner retry gave up on.',
  }),
  budget: optionalSection(
    "Caps the retries of all a policy's calls together. Off unless it is written.",
    policyEntries(BUDGET_RULES, BUDGET_DEFAULTS, {
      ratio: 'Retries allowed for each first attempt of the last 10 s.',
      minPerSecond: 'Retries allowed each second, whatever the traffic.',
    }),
  ),
});
