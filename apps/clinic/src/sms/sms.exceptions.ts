import { ServiceUnavailableException } from '@nestjs/common';
import { PermanentError } from 'nestjs-resilience-starter';

/** A 503, so it is retried and counts against the breaker whatever its cause says. */
export class SmsUnavailableException extends ServiceUnavailableException {
  constructor(cause: unknown) {
    super('The SMS provider is unavailable.', { cause });
  }
}

/** Permanent, so it is never retried and does not count against the breaker. */
export class InvalidRecipientException extends PermanentError {
  constructor(cause: unknown) {
    super('The SMS provider cannot text this number.', { cause });
  }
}
