import { CircuitOpenError, HttpStatusError } from 'nestjs-resilience-starter';
import { InvalidRecipientException, mayHaveArrived, SmsUnavailableException } from './sms.exceptions.js';

/** Why a try failed. Only after `no-reply` may the text have arrived all the same. */
export type SmsProblem = 'number-refused' | 'provider-down' | 'rate-limited' | 'circuit-open' | 'busy' | 'no-reply';

export function problemOf(error: unknown): SmsProblem {
  if (error instanceof InvalidRecipientException) return 'number-refused';
  if (error instanceof CircuitOpenError) return 'circuit-open';

  const cause = error instanceof SmsUnavailableException ? error.cause : error;
  if (mayHaveArrived(cause)) return 'no-reply';
  return cause instanceof HttpStatusError && cause.status === 429 ? 'rate-limited' : 'provider-down';
}
