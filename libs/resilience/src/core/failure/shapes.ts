import { causeOf, propertyOf } from './causes.js';
import type { Failure, FailureKind } from './failure.js';

const noEffect = (kind: FailureKind): Failure => ({ kind, mayHaveHappened: false });
const maybeDone = (kind: FailureKind): Failure => ({ kind, mayHaveHappened: true });

// Each word is a `code` or a `name`. Those like P1001 or DatabaseNotReachable are Prisma's.
const WORDS: [Failure, string][] = [
  [noEffect('refusal'), 'CircuitOpenError ConcurrencyLimitExceededError RateLimitExceededError'],
  [noEffect('connect'), 'ECONNREFUSED EAI_AGAIN UND_ERR_CONNECT_TIMEOUT P1001 DatabaseNotReachable'],
  [
    maybeDone('connection-lost'),
    'ECONNRESET EPIPE EHOSTUNREACH ENETUNREACH UND_ERR_SOCKET UND_ERR_RES_CONTENT_LENGTH_MISMATCH PROTOCOL_CONNECTION_LOST P1017 ConnectionClosed MaxRetriesPerRequestError',
  ],
  [
    maybeDone('socket-timeout'),
    'ETIMEDOUT ECONNABORTED UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT PROTOCOL_SEQUENCE_TIMEOUT P1002 P1008 SocketTimeout',
  ],
  [maybeDone('timeout'), 'TimeLimitExceededError TimeoutError KnexTimeoutError'],
  [
    noEffect('database'),
    '08001 08004 40001 40P01 53300 57P03 ER_LOCK_DEADLOCK ER_LOCK_WAIT_TIMEOUT ER_CON_COUNT_ERROR ER_TOO_MANY_USER_CONNECTIONS ER_USER_LIMIT_REACHED P2024 P2034 P2037',
  ],
  [maybeDone('database'), 'ER_QUERY_TIMEOUT'],
  [noEffect('other'), 'ENOTFOUND ERR_INVALID_URL ERR_REQUEST_NOT_SENT'],
];
const BY_WORD = new Map<unknown, Failure>(
  WORDS.flatMap(([failure, words]) => words.split(' ').map((word) => [word, failure] as const)),
);

// pg, mysql2, ioredis and axios give these no code, or one that they share with other errors.
const BY_MESSAGE = new Map<unknown, Failure>([
  ['Connection terminated due to connection timeout', noEffect('connect')],
  ['timeout exceeded when trying to connect', noEffect('connect')],
  ['timeout expired', noEffect('connect')],
  ['Client has encountered a connection error and is not queryable', noEffect('connection-lost')],
  ["Stream isn't writeable and enableOfflineQueue options is false", noEffect('connection-lost')],
  ["Can't add new command when connection is in closed state", noEffect('connection-lost')],
  ['No connections available.', noEffect('database')],
  ['Queue limit reached.', noEffect('database')],
  ['canceling statement due to lock timeout', noEffect('database')],
  ['canceling statement due to statement timeout', maybeDone('database')],
  ['Query execution was interrupted (max_statement_time exceeded)', maybeDone('database')],
  ['Connection terminated unexpectedly', maybeDone('connection-lost')],
  ['Connection is closed.', maybeDone('connection-lost')],
  ['stream has been aborted', maybeDone('connection-lost')],
  ['Query read timeout', maybeDone('socket-timeout')],
  ['Command timed out', maybeDone('socket-timeout')],
]);

const SQLSTATE_CONNECTION_TROUBLE = /^(08[0-9A-Z]{3}|57P0\d)$/;

/** The HTTP error status that this one error carries, if any. */
export function statusOf(error: unknown): number | undefined {
  return [error, propertyOf(error, 'response')]
    .flatMap((holder) => [propertyOf(holder, 'status'), propertyOf(holder, 'statusCode')])
    .find((status): status is number => typeof status === 'number' && status >= 400 && status < 600);
}

/** What this one error tells, leaving its causes aside; undefined when it tells nothing. */
export function recognize(error: unknown): Failure | undefined {
  if (propertyOf(error, 'permanent') === true) return maybeDone('permanent');
  const failure = byStatus(statusOf(error)) ?? byCode(error) ?? BY_MESSAGE.get(propertyOf(error, 'message'));
  return failure && !failure.mayHaveHappened && followedRedirect(error) ? maybeDone(failure.kind) : failure;
}

/** A refusal that comes after a redirect says nothing of the first request, which was answered. */
function followedRedirect(error: unknown): boolean {
  const request = propertyOf(error, 'request');
  // axios gives its own wrapper until there is a response, and Node's request from then on.
  const byAxios = propertyOf(propertyOf(request, '_redirectable') ?? request, '_isRedirect');
  return [propertyOf(error, 'redirected'), propertyOf(propertyOf(error, 'response'), 'redirected'), byAxios].includes(
    true,
  );
}

function byStatus(status: number | undefined): Failure | undefined {
  if (status === undefined) return undefined;
  if (status === 429) return noEffect('throttled');
  if (status === 408) return maybeDone('timeout');
  if (status === 501) return maybeDone('other');
  return maybeDone(status < 500 ? 'permanent' : 'server');
}

function byCode(error: unknown): Failure | undefined {
  const code =
    propertyOf(error, 'code') ??
    propertyOf(error, 'errorCode') ??
    propertyOf(error, 'originalCode') ??
    propertyOf(error, 'kind');
  // axios reports every abort as a cancellation; only the signal knows that it was a timeout.
  if (code === 'ERR_CANCELED') {
    return BY_WORD.get(propertyOf(propertyOf(propertyOf(propertyOf(error, 'config'), 'signal'), 'reason'), 'name'));
  }
  const failure = BY_WORD.get(code) ?? BY_WORD.get(propertyOf(error, 'name'));
  if (failure) return failedToConnect(error) ? noEffect('connect') : failure;
  return typeof code === 'string' && SQLSTATE_CONNECTION_TROUBLE.test(code) ? maybeDone('database') : undefined;
}

/** A timeout or an unreachable host had no effect if it met the connect itself. axios copies the code only. */
function failedToConnect(error: unknown): boolean {
  const cause = causeOf(error);
  const original = propertyOf(cause, 'code') === propertyOf(error, 'code') ? cause : undefined;
  return (propertyOf(error, 'syscall') ?? propertyOf(original, 'syscall')) === 'connect';
}
