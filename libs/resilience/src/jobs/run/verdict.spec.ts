import 'reflect-metadata';
import { describe, expect, it } from '@jest/globals';
import { markUncertain } from '../../core/failure/uncertain-errors.js';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  PermanentError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from '../../core/index.js';
import { JobDefinition } from '../job-definition.js';
import { Job } from '../job.decorator.js';
import { judge } from './verdict.js';

const DAY = 86_400_000;
const unset = () => undefined;

function define(options?) {
  class Work {
    @Job(options) async run() {}
  }
  return new JobDefinition(Work.prototype, 'run', unset, unset);
}

function judgeAs({ settings }, error, attempt, { classifiers = [], ...run }: any = {}): any {
  return judge(
    { error, attempt, hadEffect: false, postponedForMs: 0, ...run },
    { ...settings, classifiers, giveUpAfter: DAY },
  );
}

const http = (status, headers = {}) => Object.assign(new Error('http'), { status, headers });
const wrapped = (cause) => new Error('outer', { cause });
const permanent = (cause) => new PermanentError('no', { cause });
const waits = (definition, error, attempt) =>
  Array.from({ length: 200 }, () => judgeAs(definition, error, attempt).waitMs);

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
    ['a 429 with a Retry-After', wrapped(http(429, { 'retry-after': '2' })), 'postponed'],
    ['a 429 without one', http(429), 'postponed'],
    ['a 504 with a Retry-After', http(504, { 'retry-after': '2' }), 'retried'],
    ['a 403 with a Retry-After', http(403, { 'retry-after': '2' }), 'retried'],
    ['a 404 with a Retry-After', http(404, { 'retry-after': '2' }), 'failed'],
    ['a PermanentError around a Retry-After', permanent(http(429, { 'retry-after': '2' })), 'failed'],
    ['a PermanentError around an open circuit', permanent(new CircuitOpenError('c', 10)), 'failed'],
  ])('judges %s', (_, error, outcome) => {
    expect(judgeAs(define(), error, 1).outcome).toBe(outcome);
  });

  it('follows includes and excludes', () => {
    const outcome = (options, error) => judgeAs(define(options), error, 1).outcome;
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
    expect(judgeAs(define({ excludes: ['Other'] }), proxy, 1).outcome).toBe('retried');
  });

  it('fails after ten retries, but is still postponed then', () => {
    expect(judgeAs(define(), new Error(), 11).outcome).toBe('failed');
    expect(judgeAs(define(), new CircuitOpenError('c', 1), 11).outcome).toBe('postponed');
  });

  it.each([
    ['10', 10_000, 12_000],
    ['0', 500, 1000],
  ])('is postponed by a Retry-After of %s for %d to %d ms', (seconds, least, most) => {
    const drawn = waits(define(), http(429, { 'retry-after': seconds }), 1);
    expect(Math.min(...drawn)).toBeGreaterThanOrEqual(least);
    expect(Math.max(...drawn)).toBeLessThanOrEqual(most);
    expect(new Set(drawn).size).toBeGreaterThan(100);
  });

  it('lets the Retry-After of a failure that may have happened lengthen the wait, and nothing more', () => {
    const asking = (seconds) => http(504, { 'retry-after': seconds });

    expect(Math.min(...waits(define(), asking('60'), 1))).toBeGreaterThanOrEqual(60_000);
    expect(Math.min(...waits(define(), asking('1'), 3))).toBeGreaterThanOrEqual(21_600);
    expect(judgeAs(define(), asking('99999999999999'), 1).waitMs).toBe(DAY);
    expect(judgeAs(define({ retries: 0 }), asking('1'), 1).outcome).toBe('failed');
  });

  it.each([
    [429, '100%', 19_000, 20_000],
    [504, '100%', 19_000, 20_000],
    [429, 0, 10_400, 10_500],
    [504, 0, 10_000, 10_000],
  ])(
    'spreads the Retry-After of a %d by a jitter of %s, and never comes back sooner',
    (status, jitter, reached, most) => {
      const drawn = waits(define({ jitter }), http(status, { 'retry-after': '10' }), 1);

      expect(Math.min(...drawn)).toBeGreaterThanOrEqual(10_000);
      expect(Math.max(...drawn)).toBeGreaterThanOrEqual(reached);
      expect(Math.max(...drawn)).toBeLessThanOrEqual(most);
    },
  );

  it('spends an attempt on a refusal that came after an effect', () => {
    const refusal = new CircuitOpenError('c', 1);
    const endOfUncertainCall = new CircuitOpenError('c', 1);
    markUncertain(endOfUncertainCall);

    expect(judgeAs(define(), endOfUncertainCall, 1).outcome).toBe('retried');
    expect(judgeAs(define(), endOfUncertainCall, 11).outcome).toBe('failed');
    expect(judgeAs(define(), refusal, 1, { hadEffect: true }).outcome).toBe('retried');
  });

  it('asks less and less often a dependency that throttles without saying for how long, and gives up in the end', () => {
    const after = (postponedForMs) => judgeAs(define(), http(429), 1, { postponedForMs });

    expect(after(0).waitMs).toBeLessThanOrEqual(3600);
    expect(after(20_000).waitMs).toBeGreaterThanOrEqual(20_000);
    expect(after(DAY / 2).waitMs).toBeLessThanOrEqual(72_000);
    expect(after(DAY).outcome).toBe('failed');
  });

  it("heeds the app's classifiers", () => {
    const outcome = (error, answer) => judgeAs(define(), error, 1, { classifiers: [() => answer] }).outcome;

    expect(outcome(new Error(), { permanent: true })).toBe('failed');
    expect(outcome(http(401), { permanent: true })).toBe('failed');
    expect(outcome(http(409), { transient: true })).toBe('retried');
    expect(outcome(http(503, { 'retry-after': '1' }), { mayHaveHappened: false })).toBe('postponed');
  });
});
