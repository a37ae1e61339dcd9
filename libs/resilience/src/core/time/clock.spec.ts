import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { systemClock } from './clock.js';

afterEach(() => {
  jest.restoreAllMocks();
  jest.useRealTimers();
});

describe('the system clock', () => {
  it('does not follow the wall clock', () => {
    jest.useFakeTimers();
    const start = systemClock.now();
    jest.setSystemTime(0);
    jest.advanceTimersByTime(5);
    expect(systemClock.now() - start).toBe(5);
  });

  it.each([1, 100, 2 ** 31, 2 ** 33 + 5])('waits for %i ms exactly, on timers that Node can hold', (wait) => {
    jest.useFakeTimers();
    const armed = jest.spyOn(globalThis, 'setTimeout');
    const callback = jest.fn();
    systemClock.setTimer(callback, wait);
    jest.advanceTimersByTime(wait - 1);
    expect(callback).not.toHaveBeenCalled();
    jest.advanceTimersByTime(1);
    expect(callback).toHaveBeenCalledTimes(1);
    expect(armed.mock.calls[0]![1]).toBe(Math.min(wait, 2 ** 31 - 1));
  });

  it('gives Node no negative wait, which it would warn of', () => {
    const armed = jest.spyOn(globalThis, 'setTimeout');
    systemClock.setTimer(() => {}, -5).cancel();
    expect(armed.mock.calls[0]![1]).toBe(0);
  });

  it.each([
    [[], true],
    [[false], false],
    [[false, true], true],
  ])('after keepAlive%j a long wait holds the process: %p, until cancelled', (keeps, holds) => {
    jest.useFakeTimers();
    const armed = jest.spyOn(globalThis, 'setTimeout');
    const timer = systemClock.setTimer(() => {}, 2 ** 32);
    for (const keep of keeps) timer.keepAlive(keep);
    jest.advanceTimersByTime(2 ** 31);
    expect(armed.mock.results.map(({ value }: any) => value.hasRef())).toEqual([holds, holds]);
    timer.cancel();
    expect(jest.getTimerCount()).toBe(0);
  });

  it('never fires early', async () => {
    const took = (wait) =>
      new Promise<number>((resolve) => {
        const start = systemClock.now();
        systemClock.setTimer(() => resolve(systemClock.now() - start - wait), wait);
      });
    const lateness = await Promise.all(Array.from({ length: 200 }, (_, n) => took(n / 10)));
    expect(Math.min(...lateness)).toBeGreaterThanOrEqual(0);
  });
});
