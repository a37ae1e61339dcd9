import { propertyOf } from '../causes.js';
import { type Failure, maybeDone } from '../failure.js';
import { responseHeader, statusOf } from './http.js';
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
  if (statusOf(error) === CONFLICT) return maybeDone('in-progress');
  return isWorthAnotherTry(error, type) ? maybeDone('server') : undefined;
}

function connectionFailure(error: unknown): Failure {
  const failure = recognizeNetworkError(propertyOf(error, 'detail')) ?? maybeDone('connection-lost');
  return propertyOf(error, 'message') === NEVER_RESENT ? failure : maybeDone(failure.kind);
}

function isWorthAnotherTry(error: unknown, type: string): boolean {
  const replyWasUnreadable = type === 'StripeAPIError' && statusOf(error) === undefined;
  return replyWasUnreadable || responseHeader(error, 'stripe-should-retry') === 'true';
}
