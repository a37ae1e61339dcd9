import { propertyOf, unlessItThrows } from '../causes.js';
import { CALLER_MISTAKE, maybeDone, noEffect } from '../failure.js';
import { by, firstOf, isPresent, only, type Test } from '../rules.js';

/** Knex puts the statement and " - " before the driver's message. */
function driverMessageOf(error: unknown): string | undefined {
  const message = propertyOf(error, 'message');
  return typeof message === 'string' ? message.split(' - ').at(-1) : undefined;
}

/** TypeORM passes it on as `code`, and Prisma's adapter as `originalCode`. */
function sqlStateOf(error: unknown): unknown {
  return propertyOf(error, 'code') ?? propertyOf(error, 'originalCode');
}

const UNDONE_BY_POSTGRES = [
  '08001', // The connection could not be made.
  '08004', // The server rejected it.
  '25006', // A write met a read-only server, as after a failover.
  '25P03', // The session was ended, and rolled back, for idling in a transaction.
  '40001', // A serialization failure.
  '40P01', // A deadlock.
  '53300', // Too many connections.
  '55P03', // A lock was not available.
  '57P03', // The server is starting or stopping.
];

export const recognizePostgresError = firstOf(
  // From PostgreSQL a protocol violation is a bug, such as a missing parameter. PgBouncer's outages are FATAL ones.
  only({ severity: (severity) => severity !== 'FATAL' }, by(sqlStateOf, [CALLER_MISTAKE, '08P01'])),
  by(
    sqlStateOf,
    // Bad data, or a broken constraint.
    [CALLER_MISTAKE, /^2[23][0-9A-Z]{3}$/],
    [noEffect('database'), UNDONE_BY_POSTGRES],
    // A broken connection, a shutdown, a lack of memory or disk, `transaction_timeout`, or a commit of unknown outcome.
    [maybeDone('database'), /^(08[0-9A-Z]{3}|57P0\d|53\d00|25P04|40003)$/],
  ),
  // These have no code, or one that they share with other errors.
  [noEffect('connect'), { message: 'Connection terminated due to connection timeout' }],
  [noEffect('connect'), { message: ['timeout exceeded when trying to connect', 'timeout expired'] }],
  by(
    driverMessageOf,
    [noEffect('connection-lost'), 'Client has encountered a connection error and is not queryable'],
    [noEffect('database'), 'canceling statement due to lock timeout'],
    [maybeDone('database'), 'canceling statement due to statement timeout'],
    [maybeDone('connection-lost'), 'Connection terminated unexpectedly'],
    [maybeDone('socket-timeout'), 'Query read timeout'],
  ),
);

/** mysql2, with MySQL or MariaDB. */
export const recognizeMysqlError = firstOf(
  // Bad data, or a broken constraint.
  [CALLER_MISTAKE, { sqlState: /^2[23]/ }],
  // A write met a replica, as after a failover. Other options of the server give this code too.
  only({ code: 'ER_OPTION_PREVENTS_STATEMENT' }, by(driverMessageOf, [noEffect('database'), /read.only/])),
  by(
    'code',
    [noEffect('database'), ['ER_LOCK_DEADLOCK', 'ER_LOCK_WAIT_TIMEOUT', 'ER_LOCK_NOWAIT']],
    [noEffect('database'), ['ER_CON_COUNT_ERROR', 'ER_TOO_MANY_USER_CONNECTIONS', 'ER_USER_LIMIT_REACHED']],
    [noEffect('database'), 'ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION'],
    [maybeDone('database'), 'ER_QUERY_TIMEOUT'],
    [maybeDone('connection-lost'), 'PROTOCOL_CONNECTION_LOST'],
    [maybeDone('socket-timeout'), 'PROTOCOL_SEQUENCE_TIMEOUT'],
    // Bad data that MySQL gives a general SQLSTATE.
    [CALLER_MISTAKE, ['ER_NO_DEFAULT_FOR_FIELD', 'ER_TRUNCATED_WRONG_VALUE_FOR_FIELD', 'WARN_DATA_TRUNCATED']],
    [CALLER_MISTAKE, 'ER_CHECK_CONSTRAINT_VIOLATED'],
  ),
  by(
    driverMessageOf,
    [noEffect('connection-lost'), "Can't add new command when connection is in closed state"],
    [noEffect('database'), ['No connections available.', 'Queue limit reached.']],
    [maybeDone('database'), 'Query execution was interrupted (max_statement_time exceeded)'],
  ),
);

/** What Prisma, TypeORM, Sequelize and Knex say themselves. The driver's errors that they wrap are read as causes. */
export const recognizeOrmError = firstOf(
  [noEffect('database'), { message: /^Knex: Timeout acquiring a connection/ }],
  // Prisma Client gives a code, and its driver adapters the name beside it.
  by(
    (error) => propertyOf(error, 'code') ?? propertyOf(error, 'errorCode') ?? propertyOf(error, 'kind'),
    [noEffect('connect'), ['P1001', 'DatabaseNotReachable']],
    [maybeDone('connection-lost'), ['P1017', 'ConnectionClosed']],
    [maybeDone('socket-timeout'), ['P1002', 'P1008', 'SocketTimeout']],
    [noEffect('database'), ['P2024', 'P2034', 'TransactionWriteConflict', 'P2037', 'TooManyConnections']],
    [CALLER_MISTAKE, ['P2000', 'LengthMismatch', 'P2007', 'InvalidInputValue', 'P2020', 'ValueOutOfRange']],
    [CALLER_MISTAKE, ['P2002', 'UniqueConstraintViolation', 'P2003', 'ForeignKeyConstraintViolation']],
    [CALLER_MISTAKE, ['P2011', 'NullConstraintViolation', 'P2023', 'InconsistentColumnData']],
    // Another constraint, a bad or missing value, a broken relation, and a record that was not found.
    [CALLER_MISTAKE, ['P2004', 'P2006', 'P2012', 'P2014', 'P2025']],
  ),
  [CALLER_MISTAKE, { name: 'PrismaClientValidationError' }],
  [maybeDone('timeout'), { name: 'KnexTimeoutError' }],
  // TypeORM's.
  [CALLER_MISTAKE, { name: ['EntityNotFoundError', 'OptimisticLockVersionMismatchError'] }],
  [noEffect('database'), { name: 'SequelizeConnectionAcquireTimeoutError' }],
  [CALLER_MISTAKE, { name: ['SequelizeValidationError', 'SequelizeEmptyResultError', 'SequelizeOptimisticLockError'] }],
);

function hasLabel(label: string): Test {
  return (error) => unlessItThrows(() => (error as { errorLabels: string[] }).errorLabels.includes(label)) === true;
}

/** The MongoDB driver, and Mongoose. */
export const recognizeMongoError = firstOf(
  [CALLER_MISTAKE, { name: 'BSONError' }],
  // Mongoose's names are common ones, so a field of its own has to go with each.
  [CALLER_MISTAKE, { name: 'CastError', stringValue: isPresent }],
  [CALLER_MISTAKE, { name: 'ValidationError', _message: isPresent }],
  only(
    { name: /^Mongo/ },
    [maybeDone('database'), hasLabel('UnknownTransactionCommitResult')],
    // The whole transaction is undone.
    [noEffect('database'), hasLabel('TransientTransactionError')],
    // The driver sends a write again by itself, and reports the last failure. So even "no server" leaves it in doubt.
    [maybeDone('connect'), { name: ['MongoServerSelectionError', 'MongooseServerSelectionError'] }],
    [maybeDone('connection-lost'), { name: ['MongoNetworkError', 'MongoPoolClearedError'] }],
    [maybeDone('socket-timeout'), { name: 'MongoNetworkTimeoutError' }],
    [maybeDone('timeout'), { name: 'MongoOperationTimeoutError' }],
    [maybeDone('database'), { name: 'MongoWaitQueueTimeoutError' }],
    // One server could not reach another.
    [maybeDone('database'), { code: [6, 7, 89, 9001] }],
    // The server is shutting down, or is not the primary any more.
    [maybeDone('database'), { code: [91, 189, 10107, 11600, 11602, 13435, 13436] }],
    // A wait for a lock, the operation or its write concern ran out of time; or a write conflict.
    [maybeDone('database'), { code: [24, 50, 64, 262, 112] }],
    // A bad value, a wrong type, a change to `_id`, a failed validator, a failed conversion, a duplicate key.
    [CALLER_MISTAKE, { code: [2, 14, 66, 121, 241, 11000] }],
    [maybeDone('database'), [hasLabel('RetryableWriteError'), hasLabel('SystemOverloadedError')]],
  ),
);

/** Redis's own replies, ioredis and node-redis. */
export const recognizeRedisError = firstOf(
  by(
    // When a transaction is discarded, ioredis lists the replies that caused that.
    (error) => propertyOf(propertyOf(error, 'previousErrors', '0') ?? error, 'message'),
    // The server turned the command away: it is a replica, still loading, mid-failover, or held up by a script.
    [noEffect('database'), /^(READONLY|LOADING|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|NOREPLICAS|BUSY) /],
    [noEffect('connection-lost'), "Stream isn't writeable and enableOfflineQueue options is false"],
    // ioredis gives the same errors for a command that it never sent and for one whose reply was lost.
    [maybeDone('connection-lost'), 'Connection is closed.'],
    [maybeDone('socket-timeout'), 'Command timed out'],
  ),
  [maybeDone('connection-lost'), { name: ['MaxRetriesPerRequestError', 'ClusterAllFailedError'] }],
  by(
    // node-redis leaves `name` at "Error". Other libraries have classes of these names, and name errors after them.
    (error) => propertyOf(error, 'name') === 'Error' && propertyOf(error, 'constructor', 'name'),
    [noEffect('connect'), ['ConnectionTimeoutError', 'RootNodesUnavailableError']],
    [noEffect('connection-lost'), ['ClientOfflineError', 'ClientClosedError']],
    [noEffect('database'), 'WatchError'],
    [maybeDone('connection-lost'), ['SocketClosedUnexpectedlyError', 'ReconnectStrategyError']],
    [maybeDone('socket-timeout'), 'SocketTimeoutError'],
    [maybeDone('timeout'), 'TimeoutError'],
  ),
);

/** When KafkaJS gives up, it wraps the last failure in an error that tells nothing, so the cause decides. */
export const recognizeKafkaError = only(
  { name: /^KafkaJS/ },
  // None is free of doubt: KafkaJS resends by itself, and one `send` goes to several brokers.
  [maybeDone('connection-lost'), { name: ['KafkaJSConnectionError', 'KafkaJSConnectionClosedError'] }],
  [maybeDone('socket-timeout'), { name: 'KafkaJSRequestTimeoutError' }],
  [maybeDone('timeout'), { name: ['KafkaJSTimeout', 'KafkaJSLockTimeout'] }],
  [CALLER_MISTAKE, { type: ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'] }],
  [CALLER_MISTAKE, { type: ['INVALID_RECORD', 'INVALID_TOPIC_EXCEPTION'] }],
  [maybeDone('server'), [{ type: 'REBALANCE_IN_PROGRESS' }, { retriable: true }]],
);
