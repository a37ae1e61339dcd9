import { describe, expect, it } from '@jest/globals';
import { never, settle } from '../../../../test/support/harness.js';
import { createPipeline, currentAttempt } from './index.js';
import { supervise } from './supervise.js';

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
