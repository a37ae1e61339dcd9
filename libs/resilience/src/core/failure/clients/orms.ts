import { propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { CALLER_MISTAKE, failureTable, maybeDone, noEffect } from './failures.js';

// Prisma Client gives a code, and its driver adapters the name beside it.
const PRISMA = failureTable(
  [noEffect('connect'), ['P1001', 'DatabaseNotReachable']],
  [maybeDone('connection-lost'), ['P1017', 'ConnectionClosed']],
  [maybeDone('socket-timeout'), ['P1002', 'P1008', 'SocketTimeout']],
  [noEffect('database'), ['P2024', 'P2034', 'TransactionWriteConflict', 'P2037', 'TooManyConnections']],
  [CALLER_MISTAKE, ['P2000', 'LengthMismatch', 'P2007', 'InvalidInputValue', 'P2020', 'ValueOutOfRange']],
  [CALLER_MISTAKE, ['P2002', 'UniqueConstraintViolation', 'P2003', 'ForeignKeyConstraintViolation']],
  [CALLER_MISTAKE, ['P2011', 'NullConstraintViolation', 'P2023', 'InconsistentColumnData']],
  // Another constraint, a bad or missing value, a broken relation, and a record that was not found.
  [CALLER_MISTAKE, ['P2004', 'P2006', 'P2012', 'P2014', 'P2025']],
);

const BY_NAME = failureTable(
  [maybeDone('timeout'), ['KnexTimeoutError']],
  [CALLER_MISTAKE, ['PrismaClientValidationError']],
  // TypeORM's.
  [CALLER_MISTAKE, ['EntityNotFoundError', 'OptimisticLockVersionMismatchError']],
);

/** What Prisma, TypeORM and Knex say themselves. The driver's errors that they wrap are read as causes. */
export function recognizeOrmError(error: unknown): Failure | undefined {
  const prismaCode = propertyOf(error, 'code') ?? propertyOf(error, 'errorCode') ?? propertyOf(error, 'kind');
  return PRISMA.get(prismaCode) ?? BY_NAME.get(propertyOf(error, 'name'));
}
