import { describe, expect, it } from '@jest/globals';
import { ManualClock } from './manual-clock.js';

describe('ManualClock', () => {
  it('starts at 0 and runs due timers in order, each at its own time', async () => {
    const clock = new ManualClock();
    const fired: string[] = [];
    for (const [name, wait] of Object.entries({ a: 20, b: 10, c: 21, d: 10, e: -5 })) {
      clock.setTimer(() => fired.push(`${name}${clock.now()}`), wait);
    }
    expect([clock.now(), fired]).toEqual([0, []]);
    await clock.advance(20);
    expect([fired, clock.pendingTimers]).toEqual([['e0', 'b10', 'd10', 'a20'], 1]);
    await clock.advance(2 ** 40);
    expect([fired.at(-1), clock.now()]).toEqual(['c21', 2 ** 40 + 20]);
  });

  it('lets promises settle before and between timers', async () => {
    const clock = new ManualClock();
    const sleep = () => new Promise<void>((resolve) => clock.setTimer(resolve, 10));
    let woke;
    void Promise.resolve()
      .then(sleep)
      .then(sleep)
      .then(() => (woke = clock.now()));
    await clock.advance(20);
    expect(woke).toBe(20);
  });

  it('drops a cancelled timer, and runs but does not count one that keeps nothing alive', async () => {
    const clock = new ManualClock();
    const fired: number[] = [];
    const [cancelled, idle] = [0, 1, 2].map((n) => clock.setTimer(() => fired.push(n), 5));
    cancelled!.cancel();
    cancelled!.cancel();
    idle!.keepAlive(false);
    expect(clock.pendingTimers).toBe(1);
    await clock.advance(5);
    expect(fired).toEqual([1, 2]);
  });

  it('holds the timers of 100,000 sleeping callers', () => {
    const clock = new ManualClock();
    for (let n = 0; n < 100_000; n++) clock.setTimer(() => {}, 1000);
    expect(clock.pendingTimers).toBe(100_000);
  });

  it.each([-1, NaN, Infinity, undefined, '5'])('refuses to advance by %p', async (ms: any) => {
    await expect(new ManualClock().advance(ms)).rejects.toThrow('advance() takes milliseconds, 0 or more');
  });
});
