import { propertyOf } from '../causes.js';
import { type Failure, type FailureKind, failureTable, maybeDone, noEffect } from '../failure.js';

// By name, since a company's own library may bring along another copy of this package.
const BY_NAME = failureTable(
  [noEffect('refusal'), ['CircuitOpenError', 'ConcurrencyLimitExceededError', 'RateLimitExceededError']],
  [maybeDone('timeout'), ['TimeLimitExceededError']],
);

/** The errors of this library's policies, in this process. */
export function recognizePolicyError(error: unknown): Failure | undefined {
  return BY_NAME.get(propertyOf(error, 'name'));
}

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

/** While it reconnects to its broker, the client throws this text itself, and sends nothing. */
const RECONNECTING = 'Error: Connection lost. Trying to reconnect...';

/** Nest's `ClientProxy`, on TCP or on a broker. */
export function recognizeClientProxyError(error: unknown): Failure | undefined {
  if (error === RECONNECTING) return noEffect('connect');

  const message = propertyOf(error, 'message');
  if (message === 'Connection closed') return maybeDone('connection-lost');

  const handlerThrew = message === 'Internal server error' && propertyOf(error, 'status') === 'error';
  return handlerThrew ? maybeDone('server') : undefined;
}
