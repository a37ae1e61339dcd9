import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

describe("PostgreSQL's error", () => {
  it.each([
    ['08001', 'database', false],
    ['08004', 'database', false],
    ['25006', 'database', false],
    ['40001', 'database', false],
    ['40P01', 'database', false],
    ['53300', 'database', false],
    ['55P03', 'database', false],
    ['57P03', 'database', false],
    ['08000', 'database', true],
    ['08006', 'database', true],
    ['57P01', 'database', true],
    ['25P04', 'database', true],
    ['40003', 'database', true],
    ['53100', 'database', true],
    ['57P05', 'database', true],
    ['22001', 'caller-mistake', true],
    ['22P02', 'caller-mistake', true],
    ['23503', 'caller-mistake', true],
    ['23505', 'caller-mistake', true],
    ['08P01', 'caller-mistake', true],
  ])('SQLSTATE %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ code: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['Connection terminated due to connection timeout', 'connect', false],
    ['timeout exceeded when trying to connect', 'connect', false],
    ['timeout expired', 'connect', false],
    ['Client has encountered a connection error and is not queryable', 'connection-lost', false],
    ['canceling statement due to lock timeout', 'database', false],
    ['canceling statement due to statement timeout', 'database', true],
    ['Connection terminated unexpectedly', 'connection-lost', true],
    ['Query read timeout', 'socket-timeout', true],
  ])('the message %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["PgBouncer's 08P01", 'database', true, { code: '08P01', severity: 'FATAL' }],
    ["the code that Prisma's adapter passes on", 'database', false, { originalCode: '40001' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { message: 'Payment - timeout expired' },
    { code: '108006' },
    { code: '080060' },
    { code: '123505' },
    { code: '235050' },
    { code: '57014' },
    { code: '42601' },
    { code: 23505 },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});

describe("MySQL's error", () => {
  it.each([
    ['ER_LOCK_DEADLOCK', 'database', false],
    ['ER_LOCK_WAIT_TIMEOUT', 'database', false],
    ['ER_LOCK_NOWAIT', 'database', false],
    ['ER_CON_COUNT_ERROR', 'database', false],
    ['ER_TOO_MANY_USER_CONNECTIONS', 'database', false],
    ['ER_USER_LIMIT_REACHED', 'database', false],
    ['ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION', 'database', false],
    ['ER_QUERY_TIMEOUT', 'database', true],
    ['PROTOCOL_CONNECTION_LOST', 'connection-lost', true],
    ['PROTOCOL_SEQUENCE_TIMEOUT', 'socket-timeout', true],
    ['ER_NO_DEFAULT_FOR_FIELD', 'caller-mistake', true],
    ['ER_TRUNCATED_WRONG_VALUE_FOR_FIELD', 'caller-mistake', true],
    ['WARN_DATA_TRUNCATED', 'caller-mistake', true],
    ['ER_CHECK_CONSTRAINT_VIOLATED', 'caller-mistake', true],
  ])('the code %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ code: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["Can't add new command when connection is in closed state", 'connection-lost', false],
    ['No connections available.', 'database', false],
    ['Queue limit reached.', 'database', false],
    ['Query execution was interrupted (max_statement_time exceeded)', 'database', true],
  ])('the message %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['a duplicate key', 'caller-mistake', true, { sqlState: '23000' }],
    ['a text that is too long', 'caller-mistake', true, { sqlState: '22001' }],
    [
      'a write to a replica',
      'database',
      false,
      { code: 'ER_OPTION_PREVENTS_STATEMENT', message: 'running with the --read-only option' },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { sqlState: '42S22' },
    { sqlState: 23000 },
    { code: 'ER_OPTION_PREVENTS_STATEMENT', message: '--secure-file-priv' },
    { message: 'read-only' },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});

describe("an ORM's error", () => {
  it.each([
    ['P1001', 'connect', false],
    ['P1017', 'connection-lost', true],
    ['P1002', 'socket-timeout', true],
    ['P1008', 'socket-timeout', true],
    ['P2024', 'database', false],
    ['P2034', 'database', false],
    ['P2037', 'database', false],
    ['P2000', 'caller-mistake', true],
    ['P2002', 'caller-mistake', true],
    ['P2003', 'caller-mistake', true],
    ['P2004', 'caller-mistake', true],
    ['P2006', 'caller-mistake', true],
    ['P2007', 'caller-mistake', true],
    ['P2011', 'caller-mistake', true],
    ['P2012', 'caller-mistake', true],
    ['P2014', 'caller-mistake', true],
    ['P2020', 'caller-mistake', true],
    ['P2023', 'caller-mistake', true],
    ['P2025', 'caller-mistake', true],
  ])('the Prisma code %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ code: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['DatabaseNotReachable', 'connect', false],
    ['ConnectionClosed', 'connection-lost', true],
    ['SocketTimeout', 'socket-timeout', true],
    ['TransactionWriteConflict', 'database', false],
    ['TooManyConnections', 'database', false],
    ['LengthMismatch', 'caller-mistake', true],
    ['InvalidInputValue', 'caller-mistake', true],
    ['ValueOutOfRange', 'caller-mistake', true],
    ['UniqueConstraintViolation', 'caller-mistake', true],
    ['ForeignKeyConstraintViolation', 'caller-mistake', true],
    ['NullConstraintViolation', 'caller-mistake', true],
    ['InconsistentColumnData', 'caller-mistake', true],
  ])('the Prisma adapter kind %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ kind: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['KnexTimeoutError', 'timeout', true],
    ['PrismaClientValidationError', 'caller-mistake', true],
    ['EntityNotFoundError', 'caller-mistake', true],
    ['OptimisticLockVersionMismatchError', 'caller-mistake', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([["Prisma's failed start", 'connect', false, { errorCode: 'P1001' }]])(
    '%s is %s; may have happened: %s',
    (_what, kind, mayHaveHappened, error) => {
      expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
    },
  );

  it.each([{ code: 'P2021' }])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});

const labelled = (...errorLabels) => ({ name: 'MongoServerError', errorLabels });

describe("MongoDB's error", () => {
  it.each([
    ['MongoServerSelectionError', 'connect', true],
    ['MongooseServerSelectionError', 'connect', true],
    ['MongoNetworkError', 'connection-lost', true],
    ['MongoPoolClearedError', 'connection-lost', true],
    ['MongoNetworkTimeoutError', 'socket-timeout', true],
    ['MongoOperationTimeoutError', 'timeout', true],
    ['MongoWaitQueueTimeoutError', 'database', true],
    ['BSONError', 'caller-mistake', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [6, 'database', true],
    [91, 'database', true],
    [10107, 'database', true],
    [50, 'database', true],
    [112, 'database', true],
    [2, 'caller-mistake', true],
    [121, 'caller-mistake', true],
    [11000, 'caller-mistake', true],
  ])('the code %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize({ name: 'MongoServerError', code: key })).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['TransientTransactionError', 'database', false],
    ['UnknownTransactionCommitResult', 'database', true],
    ['RetryableWriteError', 'database', true],
    ['SystemOverloadedError', 'database', true],
  ])('the label %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(labelled(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [
      'a commit with both labels',
      'database',
      true,
      labelled('TransientTransactionError', 'UnknownTransactionCommitResult'),
    ],
    [
      'no server, after a refusal',
      'connect',
      true,
      { name: 'MongoServerSelectionError', cause: { code: 'ECONNREFUSED' } },
    ],
    ["Mongoose's malformed id", 'caller-mistake', true, { name: 'CastError', stringValue: 'x' }],
    ["Mongoose's failed validation", 'caller-mistake', true, { name: 'ValidationError', _message: 'failed' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([labelled(), { name: 'Error', code: 11000 }, { name: 'CastError' }, { name: 'ValidationError' }])(
    '%j tells nothing',
    (error) => {
      expect(recognize(error)).toBeUndefined();
    },
  );
});

const ofClass = (name) => Object.assign(new Error('failed'), { constructor: { name } });

describe("a Redis client's error", () => {
  it.each([
    ['READONLY', 'database', false],
    ['LOADING', 'database', false],
    ['TRYAGAIN', 'database', false],
    ['CLUSTERDOWN', 'database', false],
    ['MASTERDOWN', 'database', false],
    ['NOREPLICAS', 'database', false],
    ['BUSY', 'database', false],
  ])('the reply %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(`${key} and its reason`))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ["Stream isn't writeable and enableOfflineQueue options is false", 'connection-lost', false],
    ['Connection is closed.', 'connection-lost', true],
    ['Command timed out', 'socket-timeout', true],
  ])('the message %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(new Error(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['MaxRetriesPerRequestError', 'connection-lost', true],
    ['ClusterAllFailedError', 'connection-lost', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['ConnectionTimeoutError', 'connect', false],
    ['RootNodesUnavailableError', 'connect', false],
    ['ClientOfflineError', 'connection-lost', false],
    ['ClientClosedError', 'connection-lost', false],
    ['WatchError', 'database', false],
    ['SocketClosedUnexpectedlyError', 'connection-lost', true],
    ['ReconnectStrategyError', 'connection-lost', true],
    ['SocketTimeoutError', 'socket-timeout', true],
    ['TimeoutError', 'timeout', true],
  ])('the class %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(ofClass(key))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    [
      'a transaction that a replica discarded',
      'database',
      false,
      { message: 'EXECABORT', previousErrors: [new Error('READONLY No')] },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { message: 'BUSYGROUP Name exists' },
    { message: 'ERR LOADING a script' },
    { message: ['BUSY '] },
    { name: 'WatchError', constructor: { name: 'WatchError' } },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});

describe("KafkaJS's error", () => {
  it.each([
    ['KafkaJSConnectionError', 'connection-lost', true],
    ['KafkaJSConnectionClosedError', 'connection-lost', true],
    ['KafkaJSRequestTimeoutError', 'socket-timeout', true],
    ['KafkaJSTimeout', 'timeout', true],
    ['KafkaJSLockTimeout', 'timeout', true],
  ])('the name %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize(errorWith({ name: key }))).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['REBALANCE_IN_PROGRESS', 'server', true],
    ['MESSAGE_TOO_LARGE', 'caller-mistake', true],
    ['RECORD_LIST_TOO_LARGE', 'caller-mistake', true],
    ['INVALID_RECORD', 'caller-mistake', true],
    ['INVALID_TOPIC_EXCEPTION', 'caller-mistake', true],
  ])('the reply %p is %s; may have happened: %s', (key, kind, mayHaveHappened) => {
    expect(recognize({ name: 'KafkaJSProtocolError', type: key })).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    ['a retriable reply', 'server', true, { name: 'KafkaJSProtocolError', retriable: true }],
    [
      'giving up on a refused connection',
      'connection-lost',
      true,
      { name: 'KafkaJSNumberOfRetriesExceeded', cause: { name: 'KafkaJSConnectionError', code: 'ECONNREFUSED' } },
    ],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([
    { name: 'KafkaJSProtocolError', retriable: false },
    { name: 'Error', retriable: true },
  ])('%j tells nothing', (error) => {
    expect(recognize(error)).toBeUndefined();
  });
});
