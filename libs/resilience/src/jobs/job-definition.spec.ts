import 'reflect-metadata';
import { describe, expect, it } from '@jest/globals';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  PermanentError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from '../core/index.js';
import { JobDefinition } from './job-definition.js';
import { Job } from './job.decorator.js';

function define(options?, values = {}) {
  class Work {
    @Job(options) async run() {}
  }
  return new JobDefinition(Work.prototype, 'run', (key) => values[key]);
}

const http = (status, headers = {}) => Object.assign(new Error('http'), { status, headers });
const wrapped = (cause) => new Error('outer', { cause });
const waits = (definition, error, attempt) =>
  Array.from({ length: 200 }, () => definition.judge(error, attempt).waitMs);

describe('a job whose attempt throws', () => {
  it.each([
    ['an unknown error', new Error('odd'), 'retried'],
    ['an expired time limit', new TimeLimitExceededError('t', 1), 'retried'],
    ['a 503', http(503), 'retried'],
    ['a 401', http(401), 'retried'],
    ['a wrapped 403', wrapped(http(403)), 'retried'],
    ['a 404', http(404), 'failed'],
    ['a PermanentError around a 401', new PermanentError('no', { cause: http(401) }), 'failed'],
    ['a PermanentError with a 403 of its own', Object.assign(new PermanentError('no'), { status: 403 }), 'failed'],
    ['an open circuit', wrapped(new CircuitOpenError('c', 10)), 'postponed'],
    ['a full limit', wrapped(new ConcurrencyLimitExceededError('l')), 'postponed'],
    ['a rate limit', new RateLimitExceededError('r', 10), 'postponed'],
    ['a Retry-After', wrapped(http(429, { 'retry-after': '2' })), 'postponed'],
  ])('judges %s', (_, error, outcome) => {
    expect(define().judge(error, 1).outcome).toBe(outcome);
  });

  it('follows includes and excludes', () => {
    const outcome = (options, error) => define(options).judge(error, 1).outcome;
    expect(outcome({ includes: [TypeError] }, new RangeError())).toBe('failed');
    expect(outcome({ includes: [TypeError] }, http(401))).toBe('failed');
    expect(outcome({ includes: [TypeError] }, new CircuitOpenError('c', 1))).toBe('postponed');
    expect(outcome({ includes: [PermanentError] }, new PermanentError())).toBe('retried');
    expect(outcome({ excludes: [CircuitOpenError] }, new CircuitOpenError('c', 1))).toBe('failed');
  });

  it.each([
    [1, 2400, 3600],
    [3, 21_600, 32_400],
    [10, 2_880_000, 3_600_000],
  ])('waits by default, after attempt %d, from %d to %d ms', (attempt, least, most) => {
    const drawn = waits(define(), new Error(), attempt);
    expect(Math.min(...drawn)).toBeGreaterThanOrEqual(least);
    expect(Math.max(...drawn)).toBeLessThanOrEqual(most);
    expect(new Set(drawn).size).toBeGreaterThan(100);
  });

  it('takes a value that cannot be read for an unknown error', () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    expect(define({ excludes: ['Other'] }).judge(proxy, 1).outcome).toBe('retried');
  });

  it('fails after ten retries, but is still postponed then', () => {
    expect(define().judge(new Error(), 11).outcome).toBe('failed');
    expect(define().judge(new CircuitOpenError('c', 1), 11).outcome).toBe('postponed');
  });

  it.each([
    ['10', 10_000, 12_000],
    ['0', 500, 1000],
  ])('is postponed by a Retry-After of %s for %d to %d ms', (seconds, least, most) => {
    const drawn = waits(define(), http(503, { 'retry-after': seconds }), 1);
    expect(Math.min(...drawn)).toBeGreaterThanOrEqual(least);
    expect(Math.max(...drawn)).toBeLessThanOrEqual(most);
    expect(new Set(drawn).size).toBeGreaterThan(100);
  });
});

describe("a job's options", () => {
  it('put the arguments in its name, as they are and within bounds', () => {
    const definition = define({ name: 'Send %0 to %1%2' });
    expect(definition.nameFor(['$& %1', { id: 1 }])).toBe('Send $& %1 to {"id":1}');
    expect(definition.nameFor(['😀'.repeat(500)])).toHaveLength(200);
    expect(define({ type: 'send' }).nameFor([])).toBe('send');
  });

  it('take placeholders', () => {
    const definition = define(
      { retries: '${app.retries}', delay: '${app.delay:7s}', jitter: 0 },
      { 'app.retries': '1' },
    );
    expect([1, 2].map((attempt) => definition.judge(new Error(), attempt))).toEqual([
      { outcome: 'retried', waitMs: 7000 },
      { outcome: 'failed' },
    ]);
  });

  it('are refused by name when they are wrong', () => {
    expect(() => define({ retries: -1 })).toThrow('@Job on Work.run: retries must be a whole number');
    expect(() => define({ maxRetries: 1 })).toThrow('maxRetries is not an option');
    expect(() => define({ delay: '${app.delay}' })).toThrow('@Job on Work.run needs ${app.delay}');
    expect(() => define('a name')).toThrow('the options must be an object');
  });
});
