import { Logger } from '@nestjs/common';
import { causes, propertyOf } from '../core/failure/causes.js';
import { statusOf } from '../core/failure/shapes.js';
import { CircuitStateChangedEvent, MethodRetryEvent } from '../core/index.js';
import { formatDuration } from '../core/time/duration.js';
import type { ResilienceEvent } from './resilience-events.js';

const logger = new Logger('Resilience');

export function logEvent(event: ResilienceEvent): void {
  if (event instanceof MethodRetryEvent) logAttempt(event);
  else if (event instanceof CircuitStateChangedEvent) logStateChange(event);
}

function logAttempt({ method, attempt, error, delayMs }: MethodRetryEvent): void {
  // A call that is not retried at all is the caller's to log; an open circuit would fill the log with them.
  if (attempt === 1 && delayMs === undefined) return;
  const next = delayMs === undefined ? 'giving up' : `retrying in ${formatDuration(delayMs)}`;
  logger.warn(`${method} attempt ${attempt} failed (${describe(error)}); ${next}`);
}

/** Classes, codes and statuses only: a message may quote a URL, a query or a customer's data. */
function describe(error: unknown): string {
  const words = causes(error)
    .slice(0, 4)
    .flatMap((link) => [propertyOf(propertyOf(link, 'constructor'), 'name'), propertyOf(link, 'code'), statusOf(link)])
    .filter((word) => typeof word === 'string' || typeof word === 'number')
    .filter((word) => /^[\w$]{1,64}$/.test(String(word)));
  return [...new Set(words)].join(', ') || typeof error;
}

function logStateChange(event: CircuitStateChangedEvent): void {
  const { name, from, to, reason, calls, failureRate, slowCallRate } = event;
  const rates = `${Math.round(failureRate)}% failed and ${Math.round(slowCallRate)}% slow of ${calls} calls`;
  logger[to === 'open' ? 'warn' : 'log'](`Circuit breaker "${name}" went from ${from} to ${to} (${reason}): ${rates}`);
}
