import { expect, it } from '@jest/globals';
import { RetryBudget } from './retry-budget.js';

it('gives back each retry ten seconds after it was spent', () => {
  const budget = new RetryBudget({ ratio: 0, minPerSecond: 0.5 });
  const times = [0, 5000, 5000, 5000, 5000, 9999, 10_000, 10_000, 15_000];
  expect(times.filter((now) => budget.trySpend(now))).toEqual([0, 5000, 5000, 5000, 5000, 10_000, 15_000]);
});
