import { propertyOf } from '../causes.js';
import { type Failure, CALLER_MISTAKE, failureTable, maybeDone, noEffect } from '../failure.js';
import { driverMessageOf } from './orms.js';

const BY_SQLSTATE = failureTable([
  noEffect('database'),
  [
    '08001', // The connection could not be made.
    '08004', // The server rejected it.
    '25006', // A write met a read-only server, as after a failover.
    '25P03', // The session was ended, and rolled back, for idling in a transaction.
    '40001', // A serialization failure.
    '40P01', // A deadlock.
    '53300', // Too many connections.
    '55P03', // A lock was not available.
    '57P03', // The server is starting or stopping.
  ],
]);

const PROTOCOL_VIOLATION = '08P01';
/** A broken connection, a shutdown, a lack of memory or disk, `transaction_timeout`, or a commit of unknown outcome. */
const SERVER_TROUBLE = /^(08[0-9A-Z]{3}|57P0\d|53\d00|25P04|40003)$/;
const BAD_DATA_OR_BROKEN_CONSTRAINT = /^2[23][0-9A-Z]{3}$/;

// These have no code, or one that they share with other errors.
const CONNECT_TIMEOUTS = failureTable([
  noEffect('connect'),
  ['Connection terminated due to connection timeout', 'timeout exceeded when trying to connect', 'timeout expired'],
]);
const BY_MESSAGE = failureTable(
  [noEffect('connection-lost'), ['Client has encountered a connection error and is not queryable']],
  [noEffect('database'), ['canceling statement due to lock timeout']],
  [maybeDone('database'), ['canceling statement due to statement timeout']],
  [maybeDone('connection-lost'), ['Connection terminated unexpectedly']],
  [maybeDone('socket-timeout'), ['Query read timeout']],
);

/** pg, and what passes on its SQLSTATE: TypeORM as `code`, and Prisma's adapter as `originalCode`. */
export function recognizePostgresError(error: unknown): Failure | undefined {
  const sqlState = propertyOf(error, 'code') ?? propertyOf(error, 'originalCode');
  return (
    bySqlState(sqlState, error) ??
    CONNECT_TIMEOUTS.get(propertyOf(error, 'message')) ??
    BY_MESSAGE.get(driverMessageOf(error))
  );
}

function bySqlState(sqlState: unknown, error: unknown): Failure | undefined {
  if (typeof sqlState !== 'string') return undefined;
  if (BAD_DATA_OR_BROKEN_CONSTRAINT.test(sqlState)) return CALLER_MISTAKE;
  // From PostgreSQL it is a bug, such as a missing parameter. PgBouncer gives it to its own outages, as FATAL.
  if (sqlState === PROTOCOL_VIOLATION && propertyOf(error, 'severity') !== 'FATAL') return CALLER_MISTAKE;
  return BY_SQLSTATE.get(sqlState) ?? (SERVER_TROUBLE.test(sqlState) ? maybeDone('database') : undefined);
}
