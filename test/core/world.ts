import assert from 'node:assert/strict';
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import fc from 'fast-check';
import { PermanentError } from 'nestjs-resilience-starter/core';
import { errorWith, harness, settle } from '../support/harness.js';

const storage = new AsyncLocalStorage();
const count = (list, test) => list.filter(test).length;
const sum = (numbers) => [...numbers].reduce((total, n) => total + n, 0);
const pending = (call) => call.state === 'pending';
const abandoned = (run) => run.context.signal.aborted;

// For a deeper search: MODEL_RUNS=2000 MODEL_SEED=7 npm test -- test/core/model
export const SEARCH = {
  numRuns: Number(process.env.MODEL_RUNS ?? 60),
  seed: Number(process.env.MODEL_SEED ?? 1),
  includeErrorInReport: true,
};

export const pick = (list, n) => list[n % list.length];
export const weighted = (weights: Record<string, number>) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([choice, weight]) => Array(weight).fill(choice)));

export const RESULTS = {
  success: () => ({}),
  transient: () => errorWith({ code: 'ECONNRESET' }),
  permanent: () => new PermanentError(),
  throttled: () => errorWith({ status: 429, retryAfterMs: 300 }),
};

/** Drives one pipeline from outside, keeps its own record of what happened, and holds the two together. */
export class World {
  readonly system: any;
  readonly calls: any[] = [];
  /** One for each time that a call's work began. */
  readonly runs: any[] = [];
  readonly controllers = [new AbortController()];
  /** What went wrong inside the work or a listener, where a throw would be swallowed. */
  private readonly violations: string[] = [];
  private probes: any[] = [];
  private lastStarted = -1;

  constructor(readonly options) {
    this.system = harness(options);
  }

  get running() {
    return this.runs.filter((run) => !run.ended);
  }

  /** Makes a call, from outside or from a running attempt's work. `instant` has its work end synchronously. */
  call({ parent = undefined as any, signal = 'none', instant = undefined as any }) {
    if (signal === 'own') this.controllers.push(new AbortController());
    const controller = { own: this.controllers.at(-1), shared: this.controllers[0] }[signal];
    const call: any = { id: this.calls.length, state: 'pending', runs: [], parent, controller };
    this.calls.push(call);
    const answer = (state) => (value) => {
      this.require(storage.getStore() === call, 'a caller resumes in its own context');
      Object.assign(call, { state, value });
    };
    const start = () =>
      storage.run(call, () =>
        this.system.pipeline
          .execute((context) => this.work(call, context, instant), { signal: controller?.signal })
          .then(answer('resolved'), answer('rejected')),
      );
    if (parent) parent.inside(start);
    else start();
    return call;
  }

  end(run, result) {
    Object.assign(run, { ended: true, result, value: RESULTS[result]() });
    (result === 'success' ? run.resolve : run.reject)?.(run.value);
    queueMicrotask(() => (run.isKnownToHaveEnded = true));
  }

  /** What must hold whenever promises have settled. */
  check() {
    const { pipeline, concurrencyLimit, rateLimit, clock } = this.system;
    const { calls, running, options } = this;
    assert.deepEqual(this.violations, []);
    const answered = calls.filter((call) => !pending(call));
    assert.equal(sum(pipeline.durations.counts), answered.length, 'each call is answered once');
    for (const call of answered) assert.ok(this.explains(call), 'a caller gets what is its own');
    for (const { controller, parent } of calls.filter(pending)) {
      assert.ok(!controller?.signal.aborted && !(parent && abandoned(parent)), 'an abort ends a call at once');
    }
    for (const { signal } of this.controllers) {
      const watched = calls.some((call) => pending(call) && call.controller?.signal === signal);
      assert.equal(getEventListeners(signal, 'abort').length, Number(watched), 'no listener leaks');
    }
    if (!calls.some(pending)) assert.equal(clock.pendingTimers, 0, 'no timer leaks');
    for (const run of running.filter((run) => !abandoned(run))) {
      assert.ok(pending(run.call), 'work that nobody waits for is told to stop');
      assert.ok(clock.now() - run.at < (options.timeLimit?.duration ?? Infinity), 'a time limit expires');
    }
    if (concurrencyLimit) {
      const { active, queued, limit } = concurrencyLimit;
      const starting = rateLimit?.states.common.starts.queue.size ?? 0;
      assert.equal(active, running.length + starting, 'a slot is held until its work ends, and no longer');
      assert.equal(concurrencyLimit.abandoned, count(running, abandoned), 'abandoned slots are counted');
      assert.ok(queued === 0 || active === limit, 'nobody waits beside a free slot');
      assert.ok(queued <= options.concurrencyLimit.maxQueue, 'the queue is bounded');
    }
    if (rateLimit) assert.ok(rateLimit.counts.permitted <= this.tokensIn(clock.now()), 'the rate is kept');
    if (!options.retry) {
      const waiting = count(calls, (call) => pending(call) && call.runs.length === 0);
      assert.equal((concurrencyLimit?.queued ?? 0) + (rateLimit?.queued ?? 0), waiting, 'waiters are counted');
    }
    this.checkCounts();
  }

  /** Lets all work end as awaiting work would: after its nested calls. Abandoned work hangs to the last. */
  async finish() {
    for (let round = 0; this.calls.some(pending); round++) {
      assert.ok(round < 500, 'no caller hangs');
      const free = (run) => !abandoned(run) && !this.calls.some((c) => c.parent === run && pending(c));
      for (const run of this.running.filter(free)) this.end(run, 'success');
      await this.system.clock.advance(500);
      this.check();
    }
    for (const run of this.running) this.end(run, 'transient');
    await settle();
    this.check();
  }

  /** A leaked slot, token or permit would refuse one of these calls, or leave the breaker half-open. */
  async recover() {
    const { clock, circuitBreaker, events } = this.system;
    const earlier = events.length;
    if (circuitBreaker?.mode === 'forced-open') circuitBreaker.reset();
    for (let n = 0; n < 8; n++) {
      await clock.advance(1000);
      const call = this.call({ instant: 'success' });
      await settle();
      assert.equal(call.state, 'resolved', 'an idle pipeline admits a call');
    }
    assert.ok(!events.slice(earlier).some(({ reason }) => reason === 'probes-hung'), 'no permit leaks');
    assert.equal(circuitBreaker?.state ?? 'closed', 'closed');
    this.check();
  }

  private work(call, context, instant) {
    const { clock, circuitBreaker, events } = this.system;
    const { retry, concurrencyLimit, rateLimit } = this.options;
    const run: any = { call, context, at: clock.now(), inside: AsyncResource.bind((step) => step()) };
    this.require(storage.getStore() === call, "work runs in its caller's context");
    this.require(pending(call) && !call.controller?.signal.aborted, 'no work begins for a caller who left');
    this.require(this.running.length < (concurrencyLimit?.limit ?? Infinity), 'the limit is not passed');
    this.require(context.attempt <= (retry?.maxRetries ?? 0) + 1, 'the attempts are not passed');
    this.require(context.attempt > (call.runs.at(-1)?.context.attempt ?? 0), 'an attempt runs once');
    this.require(circuitBreaker?.state !== 'open', 'an open circuit sends nothing');
    if (context.attempt === 1) {
      this.require(call.id > this.lastStarted, 'waiters keep their order');
      this.lastStarted = call.id;
    }
    call.runs.push(run);
    this.runs.push(run);
    if (rateLimit) {
      const paced = this.runs.every(({ at }, n) => this.runs.length - n <= this.tokensIn(run.at - at));
      this.require(paced, 'no stretch of time passes the rate');
    }
    if (circuitBreaker?.state === 'half-open') {
      run.phase = events.findLast(({ to }) => to === 'half-open');
      // A probe whose caller gave up has returned its permit.
      this.probes = this.probes.filter((probe) => probe.phase === run.phase && !this.gaveUp(probe));
      if (!this.isUnderProbe(call)) this.probes.push(run);
      const permitted = this.options.circuitBreaker.permittedNumberOfCallsInHalfOpenState;
      this.require(this.probes.length <= permitted, 'the permits are not passed');
    }
    if (!instant) return new Promise((resolve, reject) => Object.assign(run, { resolve, reject }));
    this.end(run, instant);
    if (instant === 'success') return run.value;
    throw run.value;
  }

  private checkCounts() {
    const { attempts, events, circuitBreaker, concurrencyLimit, rateLimit, timeLimit } = this.system;
    const { calls, runs } = this;
    const reasons = runs.map(({ context }) => context.signal.reason);
    const errors = [...new Set([...calls.map((c) => c.value), ...events.map((e) => e.error), ...reasons])];
    assert.deepEqual(
      [circuitBreaker?.counts.refused, concurrencyLimit?.refused, rateLimit?.counts.refused, timeLimit?.exceeded].map(
        (n) => n ?? 0,
      ),
      ['CircuitOpenError', 'ConcurrencyLimitExceededError', 'RateLimitExceededError', 'TimeLimitExceededError'].map(
        (name) => count(errors, (error) => error?.name === name),
      ),
      'refusals and expiries are counted',
    );
    if (circuitBreaker) {
      const { success, failure, ignored } = circuitBreaker.counts;
      const over = runs.filter((run) => run.ended || abandoned(run));
      const good = count(over, (run) => !abandoned(run) && ['success', 'permanent'].includes(run.result));
      const left = count(over, (run) => this.gaveUp(run));
      assert.deepEqual([success, ignored, failure], [good, left, over.length - good - left], 'results are counted');
    }
    if (this.options.retry) {
      const { success, retried, exhausted, not_retried } = attempts;
      assert.equal(
        success,
        count(calls, ({ state }) => state === 'resolved'),
        'successes are counted',
      );
      assert.equal(
        retried,
        count(events, ({ last }) => last === false),
        'retries are counted',
      );
      const ends = exhausted + not_retried;
      assert.ok(ends >= count(events, ({ last }) => last), 'last attempts are counted');
      assert.ok(ends <= count(calls, ({ state }) => state === 'rejected'), 'a call has one last attempt');
    }
  }

  private explains({ state, value, runs, controller, parent }) {
    const last = runs.at(-1);
    if (last?.ended && value === last.value) return (state === 'resolved') === (last.result === 'success');
    const reasons = [controller?.signal.reason, parent?.context.signal.reason];
    return state === 'rejected' && value !== undefined && (value.policy === 'sms' || reasons.includes(value));
  }

  private isUnderProbe({ parent }) {
    if (!parent || parent.isKnownToHaveEnded) return false;
    return this.probes.includes(parent) || this.isUnderProbe(parent.call);
  }

  private gaveUp(run) {
    return abandoned(run) && run.context.signal.reason.name !== 'TimeLimitExceededError';
  }

  private tokensIn(ms) {
    const { limit, period, burst } = this.options.rateLimit;
    if (burst === undefined) return limit * (Math.floor(ms / period) + 1);
    return burst + (ms * limit) / period;
  }

  private require(holds, promise) {
    if (!holds) this.violations.push(promise);
  }
}
