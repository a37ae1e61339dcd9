import { describe, expect, it } from '@jest/globals';
import { never, settle } from '../../../../test/support/harness.js';
import { inheritedSignal, outermostCall } from './outgoing.js';
import { callNeverMade } from './engine/policy.error.js';
import { createPipeline, currentAttempt } from './index.js';
import { runRecorded, supervise } from './supervise.js';

const ignore = () => {};
const guarded = (work, options = {}) => createPipeline(options).execute(work).catch(ignore);
const inCallback = (step) => new Promise((resolve) => setImmediate(() => resolve(step())));

describe('supervised work that is aborted', () => {
  /** Aborts the work between its two steps. */
  async function mayKnowOfAbort(before, after) {
    let goOn;
    let working: any;
    const work = async () => {
      before();
      await new Promise((resolve) => (goOn = resolve));
      await after();
    };
    const running = supervise(() => (working = work()), { attempt: 1 });
    await settle();

    running.abort('lease lost');
    await expect(running.result).rejects.toBe('lease lost');
    goOn();
    await working;
    return running.mayKnowOfAbort;
  }

  it.each([
    ['does nothing guarded', ignore, ignore],
    ["reads only its attempt's number", () => currentAttempt()!.attempt, ignore],
    ['has ended its guarded calls', () => guarded(ignore), ignore],
  ])('cannot know of that when it %s', async (_what, before, after) => {
    expect(await mayKnowOfAbort(before, after)).toBe(false);
  });

  it.each([
    ['read its signal before', () => currentAttempt()!.signal, ignore],
    ['reads its signal after', ignore, () => currentAttempt()!.signal],
    ['had a guarded call running', () => guarded(never), ignore],
    ['makes a guarded call after', ignore, () => guarded(ignore)],
    ['is refused an effect', ignore, () => inCallback(() => guarded(ignore, { retry: { idempotent: false } }))],
  ])('may know of that when it %s', async (_what, before, after) => {
    expect(await mayKnowOfAbort(before, after)).toBe(true);
  });
});

describe('a part of supervised work that is recorded', () => {
  const once = (name, work) => createPipeline({ name, retry: { idempotent: false } }).execute(work);
  const lostReply = () => Promise.reject(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));
  const record = async () => {};

  async function effectsOf(work) {
    const running = supervise(work, { attempt: 1 });
    await running.result.catch(ignore);
    return running.effects;
  }

  it('gives its result to the record and to its caller', async () => {
    const recorded: unknown[] = [];
    expect(
      await runRecorded(
        () => 7,
        async (result) => void recorded.push(result),
      ),
    ).toBe(7);
    expect(recorded).toEqual([7]);
  });

  it('takes its effects off every attempt around it, whether they succeeded or were uncertain', async () => {
    const part = () => once('charge', () => 1).then(() => once('refund', lostReply).catch(ignore));
    expect(await effectsOf(() => guarded(() => runRecorded(part, record)))).toEqual({});
  });

  it('leaves those made outside it, and one that still runs', async () => {
    const part = () => (void once('refund', never), once('charge', () => 1));
    const effects = await effectsOf(() => once('charge', () => 1).then(() => runRecorded(part, record)));
    expect(effects).toEqual({ succeeded: 'charge', uncertain: 'refund' });
  });

  it('keeps them when the record fails', async () => {
    expect(await effectsOf(() => runRecorded(() => once('charge', () => 1), lostReply))).toEqual({
      succeeded: 'charge',
    });
  });
});

describe('what the HTTP client and the transports ask of the engine', () => {
  it('is the signal of the running attempt, and none outside one', async () => {
    expect(await guarded(({ signal }) => inheritedSignal() === signal)).toBe(true);
    expect(inheritedSignal()).toBeUndefined();
  });

  it('is one object for all the attempts under the outermost retry', async () => {
    const seen: unknown[] = [];
    const work = () => guarded(() => seen.push(outermostCall())).then(() => Promise.reject(new Error()));
    await guarded(work, { retry: { maxRetries: 1, delay: 0 } });
    await guarded(work);
    expect([seen[0] === seen[1], seen[0] === seen[2], outermostCall()]).toEqual([true, false, undefined]);
  });

  it('is whether a refused call was never made', async () => {
    const open = createPipeline({ name: 'sms', circuitBreaker: { state: 'forced-open' } });
    const errorOf = (promise) => promise.catch((error) => error);
    expect(callNeverMade(await errorOf(open.execute(ignore)))).toBe('sms');
    expect(callNeverMade(await errorOf(createPipeline().execute(() => open.execute(ignore))))).toBeUndefined();
  });
});
