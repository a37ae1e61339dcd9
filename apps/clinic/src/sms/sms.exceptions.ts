import { ServiceUnavailableException } from '@nestjs/common';
import {
  CircuitOpenError,
  type Classification,
  classify,
  HttpStatusError,
  PermanentError,
} from 'nestjs-resilience-starter';

/** A 503, so it is retried whatever its cause says. */
export class SmsUnavailableException extends ServiceUnavailableException {
  constructor(cause: unknown) {
    super('The SMS provider is unavailable.', { cause });
  }
}

/** Permanent, so it is never retried. */
export class InvalidRecipientException extends PermanentError {
  constructor(cause: unknown) {
    super('The SMS provider cannot text this number.', { cause });
  }
}

/** Use it outside the client's policies, so that it covers their errors too, such as a time limit's. */
export function rethrowAsSmsException(error: unknown): never {
  if (error instanceof CircuitOpenError) throw error;
  throw blamesRecipient(error) ? new InvalidRecipientException(error) : new SmsUnavailableException(error);
}

/** Tells the library which failures are the provider's, and which are sure to have sent nothing. */
export function classifySmsError(error: unknown): Partial<Classification> | undefined {
  if (error instanceof SmsUnavailableException) return { mayHaveHappened: mayHaveArrived(error.cause) };
  if (!(error instanceof HttpStatusError) || error.client !== 'sms') return undefined;
  return { transient: !blamesRecipient(error), mayHaveHappened: mayHaveArrived(error) };
}

/** `classify` cannot know that this provider answers 503 only for a text that it has not taken. Check yours. */
export function mayHaveArrived(error: unknown): boolean {
  return classify(error).uncertain && (error as { status?: number } | undefined)?.status !== 503;
}

/** A bad credential is no fault of the number. */
function blamesRecipient(error: unknown): boolean {
  const { permanent, uncertain } = classify(error);
  return error instanceof HttpStatusError && permanent && !uncertain && ![401, 403].includes(error.status);
}
