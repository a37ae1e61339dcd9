import { expect, it } from '@jest/globals';
import { SlidingWindow } from './sliding-window.js';

it('forgets nothing with time when it counts calls', () => {
  const window = new SlidingWindow('calls', 3);
  for (const now of [0, 3_600_000]) window.record(now);
  expect(window.calls).toBe(2);
});
