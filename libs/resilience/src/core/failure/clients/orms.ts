import { matches, propertyOf } from '../causes.js';
import { type Failure, CALLER_MISTAKE, failureTable, maybeDone, noEffect } from '../failure.js';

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
  [noEffect('database'), ['SequelizeConnectionAcquireTimeoutError']],
  [CALLER_MISTAKE, ['SequelizeValidationError', 'SequelizeEmptyResultError', 'SequelizeOptimisticLockError']],
);

const KNEX_POOL_IS_FULL = /^Knex: Timeout acquiring a connection/;

/** What Prisma, TypeORM, Sequelize and Knex say themselves. The driver's errors that they wrap are read as causes. */
export function recognizeOrmError(error: unknown): Failure | undefined {
  if (matches(KNEX_POOL_IS_FULL, propertyOf(error, 'message'))) return noEffect('database');
  const prismaCode = propertyOf(error, 'code') ?? propertyOf(error, 'errorCode') ?? propertyOf(error, 'kind');
  return PRISMA.get(prismaCode) ?? BY_NAME.get(propertyOf(error, 'name'));
}

/** Knex puts the statement and " - " before the driver's message. */
export function driverMessageOf(error: unknown): string | undefined {
  const message = propertyOf(error, 'message');
  return typeof message === 'string' ? message.split(' - ').at(-1) : undefined;
}
