import { propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { maybeDone } from './failures.js';
import { statusOf } from './http.js';
import { recognizeNetworkError } from './network.js';

const CONFLICT = 409;
const NEVER_RESENT = 'An error occurred with our connection to Stripe.';

/** Stripe's client, where an error means more than its status. */
export function recognizeStripeError(error: unknown): Failure | undefined {
  const type = propertyOf(error, 'type');
  if (typeof type !== 'string' || !type.startsWith('Stripe')) return undefined;

  if (type === 'StripeConnectionError') return connectionFailure(error);
  // The client resends after a dropped connection even with its retries off, and this error does not say if it did.
  if (type === 'StripeRateLimitError') return maybeDone('throttled');
  return isWorthAnotherTry(error, type) ? maybeDone('server') : undefined;
}

function connectionFailure(error: unknown): Failure {
  const failure = recognizeNetworkError(propertyOf(error, 'detail')) ?? maybeDone('connection-lost');
  return propertyOf(error, 'message') === NEVER_RESENT ? failure : maybeDone(failure.kind);
}

function isWorthAnotherTry(error: unknown, type: string): boolean {
  const status = statusOf(error);
  const replyWasUnreadable = type === 'StripeAPIError' && status === undefined;
  const stripeSaysSo = propertyOf(propertyOf(error, 'headers'), 'stripe-should-retry') === 'true';
  return replyWasUnreadable || stripeSaysSo || status === CONFLICT;
}
