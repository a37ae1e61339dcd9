import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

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
