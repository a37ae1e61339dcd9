import { describe, expect, it } from '@jest/globals';
import { never, settle } from '../../../../test/support/harness.js';
import { inheritedSignal, outermostCall } from './outgoing.js';
import { callNeverMade } from './engine/policy.error.js';
import { createPipeline, currentAttempt } from './index.js';
import { hadNoEffect, supervise } from './supervise.js';

function start(work) {
  let attempt;
  const result = supervise((given) => ((attempt = given), work()));
  return { attempt, result };
}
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
    const { attempt, result } = start(() => (working = work()));
    await settle();

    attempt.abort('lease lost');
    await expect(result).rejects.toBe('lease lost');
    goOn();
    await working;
    return attempt.scope.hasGivenSignal || attempt.scope.hasStoppedCall;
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

describe('the effects of supervised work', () => {
  const once = (name, work, more = {}) => createPipeline({ name, retry: { idempotent: false }, ...more }).execute(work);
  const lostReply = () => Promise.reject(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));
  const declined = () => Promise.reject(Object.assign(new Error('declined'), { status: 402 }));
  const covered = (work) => supervise((part) => work().then(() => part.coverEffects()));

  async function effectsOf(work) {
    const { attempt, result } = start(work);
    await result.catch(ignore);
    return attempt.effects;
  }
  const unrepeatableIn = async (work) => [...(await effectsOf(work)).allUnrepeatable()].map(({ name }) => name);

  it('lose those of a part that is covered, whether they succeeded or were uncertain', async () => {
    const part = () => once('charge', () => 1).then(() => once('refund', lostReply).catch(ignore));
    expect(await unrepeatableIn(() => guarded(() => covered(part)))).toEqual([]);
  });

  it('keep those made outside that part, and one that still runs', async () => {
    const part = () => (void once('refund', never), once('charge', () => 1));
    expect(await unrepeatableIn(() => once('charge', () => 1).then(() => covered(part)))).toEqual(['charge', 'refund']);
  });

  it.each([
    ['came to no marked call', declined, false],
    ['had its marked call declined', () => once('charge', declined), true],
    ['had it refused by a policy', () => once('charge', ignore, { circuitBreaker: { state: 'forced-open' } }), true],
    ['got no answer to it', () => once('charge', lostReply), false],
    ['failed after it', () => once('charge', ignore).then(declined), false],
  ])('are known to be none when it %s: %#', async (_what, work, expected) => {
    expect(hadNoEffect(await effectsOf(work))).toBe(expected);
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
