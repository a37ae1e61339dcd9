import { jest } from '@jest/globals';
import { systemClock } from '../../libs/resilience/src/core/time/clock.js';
import { afterTest } from './cleanup.js';

/** Longer than a test may run, and used by no other timer. */
const DELAY = 123_456;

/** A `shutdown.delay` that lasts until the test calls `end()`, however slow the machine is. */
export function heldDelay() {
  const { setTimer } = systemClock;
  let end!: () => void;
  const ended = new Promise<void>((resolve) => (end = resolve));
  const spy = jest.spyOn(systemClock, 'setTimer').mockImplementation((callback, ms) => {
    if (ms !== DELAY) return setTimer(callback, ms);
    void ended.then(callback);
    return { cancel() {}, keepAlive() {} };
  });
  afterTest(() => spy.mockRestore());
  afterTest(end);
  return { delay: DELAY, end };
}
