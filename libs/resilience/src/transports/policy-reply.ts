import type { ExecutionContext } from '@nestjs/common';
import { callNeverMade } from '../core/engine/policy.error.js';
import { propertyOf } from '../core/failure/causes.js';
import { classify } from '../core/failure/classify.js';
import type { PolicyReply } from '../core/failure/clients/remote-policies.js';
import { fits, isText } from '../core/failure/rules.js';

/** Nobody knows when a slot will free. */
const RETRY_AFTER_FULL_LIMIT = 1000;

// The messages leave out the policy's name, which is no business of the client's.
const BY_NAME = new Map<unknown, Pick<PolicyReply, 'code' | 'message'>>([
  ['CircuitOpenError', { code: 'CIRCUIT_OPEN', message: 'Service Unavailable' }],
  ['ConcurrencyLimitExceededError', { code: 'CONCURRENCY_LIMIT_EXCEEDED', message: 'Too Many Requests' }],
  ['RateLimitExceededError', { code: 'RATE_LIMIT_EXCEEDED', message: 'Too Many Requests' }],
]);

// By shape, since a company's own library may bring along another copy of this package.
const isTimeout = fits([
  { name: 'TimeLimitExceededError', policy: isText },
  { name: 'TypeError', cause: { code: /^UND_ERR_(CONNECT|HEADERS|BODY)_TIMEOUT$/ } },
]);

/**
 * What a client is told of a policy's error, or of the HTTP client's timeout; undefined for any other error.
 * It says "may have happened", since the handler may have done other things before its call was refused.
 */
export function policyReplyTo(error: unknown): PolicyReply | undefined {
  if (isTimeout(error)) return { code: 'TIME_LIMIT_EXCEEDED', message: 'Timeout', mayHaveHappened: true };

  const refusal = BY_NAME.get(propertyOf(error, 'name'));
  if (!refusal || !isText(propertyOf(error, 'policy'))) return undefined;
  const retryAfterMs = Number(propertyOf(error, 'retryAfterMs') ?? RETRY_AFTER_FULL_LIMIT);
  return { ...refusal, mayHaveHappened: true, retryAfterMs: Math.ceil(retryAfterMs) };
}

/** `Class.method`, which also names the pipeline that the handler's own decorators make. */
export function handlerName(context: ExecutionContext): string {
  return `${context.getClass().name}.${context.getHandler().name}`;
}

/** True when the handler's own policies refused it. A refusal from inside it may follow a write. */
export function handlerNeverRan(error: unknown, handler: string): boolean {
  return callNeverMade(error) === handler && !classify(error).mayHaveHappened;
}
