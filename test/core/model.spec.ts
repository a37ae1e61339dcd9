import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { settle } from '../support/harness.js';
import { pick, RESULTS, SEARCH, weighted, World } from './world.js';

const between = (min, max) => fc.integer({ min, max });
const POLICIES = {
  retry: fc.record({
    maxRetries: between(0, 3),
    delay: fc.constantFrom(0, 100, 250),
    multiplier: between(1, 2),
    budget: fc.constantFrom(undefined, { ratio: 0.2, minPerSecond: 0.2 }),
  }),
  rateLimit: fc.record({
    limit: between(1, 4),
    period: fc.constantFrom(100, 1000),
    burst: fc.constantFrom(undefined, 1, 3),
    maxWait: fc.constantFrom(0, 500, 5000),
  }),
  concurrencyLimit: fc.record({
    limit: between(1, 3),
    maxQueue: fc.constantFrom(100, 2, 0),
    maxWait: fc.constantFrom(undefined, undefined, 300),
  }),
  circuitBreaker: fc.record({
    minimumNumberOfCalls: between(1, 3),
    slidingWindowType: fc.constantFrom('TIME_BASED', 'COUNT_BASED'),
    slidingWindowSize: between(2, 4),
    slowCallDurationThreshold: fc.constantFrom(200, 2000),
    waitDurationInOpenState: fc.constantFrom(0, 100, 1000),
    permittedNumberOfCallsInHalfOpenState: between(1, 3),
    maxWaitDurationInHalfOpenState: fc.constantFrom(500, 60_000),
  }),
  timeLimit: fc.record({ duration: fc.constantFrom(100, 350, 10_000) }),
};
const combinations = Object.keys(POLICIES).reduce<string[][]>(
  (all, key) => [...all, ...all.map((keys) => [...keys, key])],
  [[]],
);

const STEPS = {
  call: (world, { signal }) => world.call({ signal }),
  instantCall: (world, { signal, result }) => world.call({ signal, instant: result }),
  nestedCall: (world, { signal, n }) => world.call({ signal, parent: pick(world.running, n) }),
  end: (world, { n, result }) => world.running.length > 0 && world.end(pick(world.running, n), result),
  abort: (world, { n }) => pick(world.calls, n)?.controller?.abort(),
  abortRunning: (world, { n }) => pick(world.running, n)?.call.controller?.abort(),
  wait: (world, { n }) => world.system.clock.advance(pick([1, 50, 100, 100, 250, 1000, 5000], n)),
  operate: (world, { n }) => world.system.circuitBreaker?.[pick(['reset', 'reset', 'forceOpen'], n)](),
};
const weights = { call: 6, instantCall: 2, nestedCall: 4, end: 7, abort: 2, abortRunning: 2, wait: 6, operate: 1 };
const step = fc.record({
  kind: weighted(weights),
  n: fc.nat(1000),
  signal: fc.constantFrom('none', 'own', 'own', 'shared'),
  result: fc.constantFrom('transient', ...Object.keys(RESULTS)),
  /** The next step comes in the same tick, before any promise has settled. */
  hurried: fc.boolean(),
});

it.each(combinations.map((keys) => [keys.join(' + ') || 'no policy', keys] as const))(
  'any interleaving of calls, results, aborts and time keeps the promises of %s',
  async (_title, keys) => {
    const options = fc.record(Object.fromEntries(keys.map((key) => [key, POLICIES[key]])));
    let runs = 0;
    const property = fc.asyncProperty(
      options,
      fc.array(step, { maxLength: 50, size: 'max' }),
      async (options, steps) => {
        const world = new World(options);
        for (const step of steps) {
          const waiting = STEPS[step.kind](world, step);
          if (step.kind === 'wait') await waiting;
          else if (step.hurried) continue;
          await settle();
          world.check();
        }
        await settle();
        await world.finish();
        runs += world.runs.length;
        await world.recover();
      },
    );
    await fc.assert(property, SEARCH);
    // Steps that reached no work would prove nothing.
    expect(runs).toBeGreaterThan(SEARCH.numRuns);
  },
  600_000,
);
