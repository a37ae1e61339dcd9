import { describe, expect, it } from '@jest/globals';
import { errorWith } from '../../../../../../test/support/harness.js';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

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
