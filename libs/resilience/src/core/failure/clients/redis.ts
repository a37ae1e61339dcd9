import { propertyOf } from '../causes.js';
import { type Failure, failureTable, maybeDone, noEffect } from '../failure.js';

/** The server turned the command away: it is a replica, still loading, mid-failover, or held up by a script. */
const NOT_NOW = /^(READONLY|LOADING|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|NOREPLICAS|BUSY) /;

// ioredis gives the same errors for a command that it never sent and for one whose reply was lost.
const IOREDIS_BY_MESSAGE = failureTable(
  [noEffect('connection-lost'), ["Stream isn't writeable and enableOfflineQueue options is false"]],
  [maybeDone('connection-lost'), ['Connection is closed.']],
  [maybeDone('socket-timeout'), ['Command timed out']],
);
const IOREDIS_BY_NAME = failureTable([
  maybeDone('connection-lost'),
  ['MaxRetriesPerRequestError', 'ClusterAllFailedError'],
]);

// node-redis leaves `name` at "Error".
const NODE_REDIS_BY_CLASS = failureTable(
  [noEffect('connect'), ['ConnectionTimeoutError', 'RootNodesUnavailableError']],
  [noEffect('connection-lost'), ['ClientOfflineError', 'ClientClosedError']],
  [noEffect('database'), ['WatchError']],
  [maybeDone('connection-lost'), ['SocketClosedUnexpectedlyError', 'ReconnectStrategyError']],
  [maybeDone('socket-timeout'), ['SocketTimeoutError']],
  [maybeDone('timeout'), ['TimeoutError']],
);

/** Redis's own replies, ioredis and node-redis. */
export function recognizeRedisError(error: unknown): Failure | undefined {
  // When a transaction is discarded, ioredis lists the replies that caused that.
  const firstInTransaction = propertyOf(error, 'previousErrors', '0');
  const message = propertyOf(firstInTransaction ?? error, 'message');
  if (typeof message === 'string' && NOT_NOW.test(message)) return noEffect('database');

  return IOREDIS_BY_MESSAGE.get(message) ?? IOREDIS_BY_NAME.get(propertyOf(error, 'name')) ?? byNodeRedisClass(error);
}

function byNodeRedisClass(error: unknown): Failure | undefined {
  // Other libraries have classes of these names, and name their errors after them.
  if (propertyOf(error, 'name') !== 'Error') return undefined;
  return NODE_REDIS_BY_CLASS.get(propertyOf(error, 'constructor', 'name'));
}
