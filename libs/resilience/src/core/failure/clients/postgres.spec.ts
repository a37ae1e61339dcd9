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
