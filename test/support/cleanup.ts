import { afterEach } from '@jest/globals';

const steps: (() => unknown)[] = [];

afterEach(async () => {
  for (const step of steps.splice(0).reverse()) await step();
});

/** Runs `step` after the test, the last one given first. */
export function afterTest(step: () => unknown): void {
  steps.push(step);
}
