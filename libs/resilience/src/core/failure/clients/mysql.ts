import { matches, propertyOf } from '../causes.js';
import { type Failure, CALLER_MISTAKE, failureTable, maybeDone, noEffect } from '../failure.js';
import { driverMessageOf } from './orms.js';

const BY_CODE = failureTable(
  [noEffect('database'), ['ER_LOCK_DEADLOCK', 'ER_LOCK_WAIT_TIMEOUT', 'ER_LOCK_NOWAIT']],
  [noEffect('database'), ['ER_CON_COUNT_ERROR', 'ER_TOO_MANY_USER_CONNECTIONS', 'ER_USER_LIMIT_REACHED']],
  [noEffect('database'), ['ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION']],
  [maybeDone('database'), ['ER_QUERY_TIMEOUT']],
  [maybeDone('connection-lost'), ['PROTOCOL_CONNECTION_LOST']],
  [maybeDone('socket-timeout'), ['PROTOCOL_SEQUENCE_TIMEOUT']],
  // Bad data that MySQL gives a general SQLSTATE.
  [CALLER_MISTAKE, ['ER_NO_DEFAULT_FOR_FIELD', 'ER_TRUNCATED_WRONG_VALUE_FOR_FIELD', 'WARN_DATA_TRUNCATED']],
  [CALLER_MISTAKE, ['ER_CHECK_CONSTRAINT_VIOLATED']],
);

const BY_MESSAGE = failureTable(
  [noEffect('connection-lost'), ["Can't add new command when connection is in closed state"]],
  [noEffect('database'), ['No connections available.', 'Queue limit reached.']],
  [maybeDone('database'), ['Query execution was interrupted (max_statement_time exceeded)']],
);

const BAD_DATA_OR_BROKEN_CONSTRAINT = /^2[23]/;
const READ_ONLY_OPTION = /read.only/;

/** mysql2, with MySQL or MariaDB. */
export function recognizeMysqlError(error: unknown): Failure | undefined {
  const code = propertyOf(error, 'code');
  const message = driverMessageOf(error);
  if (matches(BAD_DATA_OR_BROKEN_CONSTRAINT, propertyOf(error, 'sqlState'))) return CALLER_MISTAKE;
  // A write met a replica, as after a failover. Other options of the server give this code too.
  if (code === 'ER_OPTION_PREVENTS_STATEMENT' && matches(READ_ONLY_OPTION, message)) return noEffect('database');
  return BY_CODE.get(code) ?? BY_MESSAGE.get(message);
}
