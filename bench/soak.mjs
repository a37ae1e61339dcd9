// Sends mixed calls through the built package on the real clock, and fails if the heap has grown since warm-up.
// Usage: npm run test:soak [-- CALLS]
import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { ConcurrencyLimitPolicy, createPipeline, PermanentError } from 'nestjs-resilience-starter/core';

const CALLS = Number(process.argv[2] ?? 5_000_000);
const WARM_UP = 300_000;
const CALLERS = 200;
const ROUNDS = 5;
/** Compiled code comes and goes by about this much. One leaked pointer in every 20 of five million calls passes it. */
const TOLERANCE = 1_000_000;

if (!Number.isInteger(CALLS) || CALLS < 10_000) {
  console.error(`The number of calls must be a whole number, 10000 or more, not ${process.argv[2]}.`);
  process.exit(2);
}

const limit = new ConcurrencyLimitPolicy({ limit: 150, maxWait: 500 });
const main = createPipeline({
  retry: { maxRetries: 2, delay: 1, jitter: 2 },
  concurrencyLimit: limit,
  circuitBreaker: { failureRateThreshold: 100 },
  timeLimit: { duration: 20 },
});
const flapping = createPipeline({
  retry: { delay: 0, budget: { ratio: 0, minPerSecond: 50 } },
  circuitBreaker: { slidingWindowType: 'COUNT_BASED', slidingWindowSize: 5, waitDurationInOpenState: 5 },
});
const paced = createPipeline({ rateLimit: { limit: 2, period: 10, maxWait: 10 } });
const lock = createPipeline({ concurrencyLimit: { limit: 1, maxQueue: 2, maxWait: 2 } });

// Each key is new. A counted window is never dropped, so that breaker's keys stay at their bound.
let keys = 0;
const keyed = createPipeline({
  rateLimit: { limit: 1_000_000, period: 1, perKey: true },
  concurrencyLimit: { limit: 1000, perKey: true },
  circuitBreaker: { slidingWindowType: 'COUNT_BASED', slidingWindowSize: 5, perKey: true },
});

const storage = new AsyncLocalStorage();
const { signal: longLived } = new AbortController();
const reset = () => Promise.reject(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));
const hang = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => setImmediate(reject, signal.reason)));

function abortSoon() {
  const controller = new AbortController();
  setImmediate(() => controller.abort('aborted'));
  return main.execute(hang, { signal: controller.signal });
}

/** In each thousand calls. */
const MIX = [
  [400, () => main.execute(() => 1)],
  [200, () => keyed.execute(() => 1, { key: `tenant-${keys++}` })],
  [200, () => main.execute(() => nextTurn(), { signal: longLived })],
  [30, () => main.execute(() => main.execute(() => 1))],
  [30, () => flapping.execute(() => 1)],
  [40, () => main.execute(({ attempt }) => (attempt === 1 ? reset() : 1))],
  [10, () => main.execute(() => Promise.reject(new PermanentError()))],
  [10, () => main.execute(() => flapping.execute(reset))],
  [3, () => main.execute(hang, { signal: longLived })],
  [17, abortSoon],
  [40, () => flapping.execute(reset)],
  [10, () => paced.execute(() => 1)],
  [10, () => lock.execute(() => sleep(1))],
].flatMap(([share, call]) => Array(share).fill(call));

const outcomes = Object.fromEntries(
  [
    'success',
    'Error',
    'PermanentError',
    'aborted',
    'TimeLimitExceededError',
    'CircuitOpenError',
    'ConcurrencyLimitExceededError',
    'RateLimitExceededError',
  ].map((name) => [name, 0]),
);

async function send(calls) {
  let sent = 0;
  const caller = async () => {
    while (sent < calls) {
      // A stride with no factor in common with the mix's length shuffles it.
      const call = MIX[(sent++ * 387) % MIX.length];
      outcomes[
        await storage.run({ sent }, call).then(
          () => 'success',
          (error) => error.name ?? error,
        )
      ]++;
    }
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
}

async function heap() {
  await sleep(200);
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(2)} MB`;

// All of it runs under one attempt that never ends, as the calls of a queue's consumer do.
const growth = await createPipeline().execute(async () => {
  await send(WARM_UP);
  for (const name of Object.keys(outcomes)) outcomes[name] = 0;
  const warm = await heap();
  console.log(`after warm-up: ${megabytes(warm)}`);
  let used = warm;
  for (let round = 1; round <= ROUNDS; round++) {
    await send(Math.ceil(CALLS / ROUNDS));
    used = await heap();
    console.log(`after ${round * Math.ceil(CALLS / ROUNDS)} calls: ${megabytes(used)}`);
  }
  return used - warm;
});

console.table(outcomes);
console.log(`The heap changed by ${megabytes(growth)} on Node ${process.versions.node}.`);
const problems = [
  growth > TOLERANCE && `The heap grew by more than ${megabytes(TOLERANCE)}.`,
  limit.active + limit.queued > 0 && 'A slot was never given back.',
  getEventListeners(longLived, 'abort').length > 0 && 'A listener stayed on the signal.',
  ...Object.entries(outcomes).map(([name, count]) => !(count > 0) && `The mix did not give ${name} as planned.`),
].filter(Boolean);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
