import { ServiceUnavailableException } from '@nestjs/common';
import { type Classification, classify, PermanentError } from 'nestjs-resilience-starter';

/** A 503, so it is retried and counts against the breaker whatever its cause says. */
export class SmsUnavailableException extends ServiceUnavailableException {
  constructor(cause: unknown) {
    super('The SMS provider is unavailable.', { cause });
  }
}

/** A 503 may have had its effect. The cause knows when ours had none, as after a 429, and a job then waits for free. */
export function classifySmsError(error: unknown): Partial<Classification> | undefined {
  if (!(error instanceof SmsUnavailableException)) return undefined;
  return { mayHaveHappened: classify(error.cause).mayHaveHappened };
}

/** Permanent, so it is never retried and does not count against the breaker. */
export class InvalidRecipientException extends PermanentError {
  constructor(cause: unknown) {
    super('The SMS provider cannot text this number.', { cause });
  }
}
