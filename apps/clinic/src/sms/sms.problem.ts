import { CircuitOpenError, classify, HttpStatusError } from 'nestjs-resilience-starter';
import { InvalidRecipientException, SmsUnavailableException } from './sms.exceptions.js';

/** Why a try failed. Only after `no-reply` may the text have arrived all the same. */
export type SmsProblem = 'number-refused' | 'provider-down' | 'rate-limited' | 'circuit-open' | 'busy' | 'no-reply';

export function problemOf(error: unknown): SmsProblem {
  if (error instanceof InvalidRecipientException) return 'number-refused';
  if (error instanceof CircuitOpenError) return 'circuit-open';

  const cause = error instanceof SmsUnavailableException ? error.cause : error;
  const status = cause instanceof HttpStatusError ? cause.status : undefined;
  if (status === 429) return 'rate-limited';
  // `classify` cannot know that this provider answers 503 only for a text that it has not taken.
  return status === 503 || !classify(cause).mayHaveHappened ? 'provider-down' : 'no-reply';
}
