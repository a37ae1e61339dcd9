import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { harness } from '../../../../../../test/support/harness.js';
import { currentAttempt, TimeLimitExceededError } from '../../index.js';

const limited = (duration = 100) => harness({ timeLimit: { duration } });

describe('a time limit', () => {
  it("fails an attempt when its time is over, and aborts that attempt's signal alone", async () => {
    const { hold, clock, timeLimit } = limited();
    const first = hold();
    const { signal } = first.runs[0].context;
    await clock.advance(99);
    const second = hold();
    expect(first.state).toBe('pending');
    await clock.advance(1);
    expect(first.value).toBeInstanceOf(TimeLimitExceededError);
    expect(first.value).toMatchObject({ policy: 'sms', durationMs: 100 });
    expect(signal.reason).toBe(first.value);
    expect([first.signal.aborted, second.runs[0].context.signal.aborted]).toEqual([false, false]);
    await clock.advance(99);
    expect([second.state, timeLimit.exceeded]).toEqual(['rejected', 2]);
  });

  it('shows a signal that is first read afterwards as aborted', async () => {
    const { hold, clock } = limited();
    const call = hold();
    await clock.advance(100);
    expect(call.runs[0].context.signal.reason).toBe(call.value);
  });

  it.each(['succeed', 'fail'])('drops what the work does late: %s', async (end) => {
    const { hold, clock, pipeline } = limited();
    const call = hold();
    await clock.advance(100);
    await call[end]();
    expect([call.value.name, pipeline.durations.total]).toEqual(['TimeLimitExceededError', 100]);
  });

  it('leaves a call that ended in time alone, and gives the next its full time', async () => {
    const { hold, clock, timeLimit } = limited();
    const first = hold();
    await clock.advance(60);
    await first.succeed();
    const second = hold();
    await clock.advance(99);
    expect([first.runs[0].context.signal.aborted, second.state]).toEqual([false, 'pending']);
    await clock.advance(1);
    expect(timeLimit.exceeded).toBe(1);
  });

  it('keeps the process alive only while a call is pending', async () => {
    const { hold, clock } = limited();
    for (const pause of [10, 200, 0]) {
      const first = hold();
      expect(clock.pendingTimers).toBe(1);
      const second = hold();
      await first.succeed();
      expect(clock.pendingTimers).toBe(1);
      await second.succeed();
      expect(clock.pendingTimers).toBe(0);
      await clock.advance(pause);
    }
  });

  it('limits a call that an abort listener makes', async () => {
    const { hold, clock } = limited();
    let cleanUp;
    hold(({ signal }) => signal.addEventListener('abort', () => (cleanUp = hold())));
    await clock.advance(199);
    expect([cleanUp.state, clock.pendingTimers]).toEqual(['pending', 1]);
    await clock.advance(1);
    expect(cleanUp.state).toBe('rejected');
  });

  it("runs an abort listener in its own caller's context, under no attempt", async () => {
    const { hold, clock } = limited();
    const storage = new AsyncLocalStorage();
    const seen: unknown[] = [];
    const listen = ({ signal }) =>
      signal.addEventListener('abort', () => seen.push([storage.getStore(), currentAttempt()]));
    for (const caller of ['a', 'b']) storage.run(caller, () => hold(listen));
    await clock.advance(100);
    expect(seen).toEqual([
      ['a', undefined],
      ['b', undefined],
    ]);
  });

  it('expires at times that are no whole numbers', async () => {
    const { hold, clock, timeLimit } = limited(0.3);
    for (let n = 0; n < 100; n++) {
      hold();
      await clock.advance(0.1);
    }
    await clock.advance(0.21);
    expect(timeLimit.exceeded).toBe(100);
  });
});
