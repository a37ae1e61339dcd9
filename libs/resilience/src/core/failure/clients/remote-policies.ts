import { propertyOf } from '../causes.js';
import { type Failure, type FailureKind, maybeDone, noEffect } from '../failure.js';
import { firstOf } from '../rules.js';

/** The errors of this library's policies. By name, since a company's own library may bring along another copy of it. */
export const recognizePolicyError = firstOf(
  [noEffect('refusal'), { name: ['CircuitOpenError', 'ConcurrencyLimitExceededError', 'RateLimitExceededError'] }],
  [maybeDone('timeout'), { name: 'TimeLimitExceededError' }],
);

// Unlike a refusal in this process, another service's is worth a retry: it is that service's 429 or 503.
const KINDS = {
  CIRCUIT_OPEN: 'server',
  SHUTTING_DOWN: 'server',
  CONCURRENCY_LIMIT_EXCEEDED: 'throttled',
  RATE_LIMIT_EXCEEDED: 'throttled',
  TIME_LIMIT_EXCEEDED: 'timeout',
} satisfies Record<string, FailureKind>;

const KIND_BY_CODE = new Map<unknown, FailureKind>(Object.entries(KINDS));

/** What a service tells its caller of a policy's error. Services on different releases read each other's. */
export interface PolicyReply {
  readonly code: keyof typeof KINDS;
  readonly message: string;
  readonly mayHaveHappened: boolean;
  readonly retryAfterMs?: number;
}

/** The errors of this library's policies in another service, as a message or as a GraphQL error. */
export function recognizePolicyReply(error: unknown): Failure | undefined {
  const reply = propertyOf(error, 'extensions') ?? error;
  const kind = KIND_BY_CODE.get(propertyOf(reply, 'code'));
  const mayHaveHappened = propertyOf(reply, 'mayHaveHappened');
  // Other APIs use such codes too, but not with this field.
  return kind && typeof mayHaveHappened === 'boolean' ? { kind, mayHaveHappened } : undefined;
}

/** Nest's `ClientProxy`, on TCP or on a broker. */
export const recognizeClientProxyError = firstOf(
  // While it reconnects to its broker, the client throws this text itself, and sends nothing.
  [noEffect('connect'), 'Error: Connection lost. Trying to reconnect...'],
  [maybeDone('connection-lost'), { message: 'Connection closed' }],
  // The handler threw.
  [maybeDone('server'), { message: 'Internal server error', status: 'error' }],
);
