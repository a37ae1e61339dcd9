import { ServiceUnavailableException } from '@nestjs/common';
import { type Classification, classify, HttpStatusError, PermanentError } from 'nestjs-resilience-starter';

/** A 503, so it is retried and counts against the breaker whatever its cause says. */
export class SmsUnavailableException extends ServiceUnavailableException {
  constructor(cause: unknown) {
    super('The SMS provider is unavailable.', { cause });
  }
}

/** Says when a failed try is sure to have sent nothing, which is when it may be repeated without a key. */
export function classifySmsError(error: unknown): Partial<Classification> | undefined {
  if (error instanceof SmsUnavailableException) return { mayHaveHappened: mayHaveArrived(error.cause) };
  if (error instanceof HttpStatusError && error.client === 'sms') return { mayHaveHappened: mayHaveArrived(error) };
  return undefined;
}

/** `classify` cannot know that this provider answers 503 only for a text that it has not taken. Check yours. */
export function mayHaveArrived(error: unknown): boolean {
  return classify(error).uncertain && !(error instanceof HttpStatusError && error.status === 503);
}

/** Permanent, so it is never retried and does not count against the breaker. */
export class InvalidRecipientException extends PermanentError {
  constructor(cause: unknown) {
    super('The SMS provider cannot text this number.', { cause });
  }
}
