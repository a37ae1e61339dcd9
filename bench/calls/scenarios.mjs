// One scenario for one contender. Each gives a batch, which does some work and returns how many units, or a figure.
import { guard } from './contenders.mjs';

const oneAfterAnother = (call) => async () => {
  for (let n = 0; n < 1000; n++) await call();
  return 1000;
};

const noOp = async () => {};

/** A limit of one that is held, with `size` callers waiting. `next()` lets the holder finish. */
async function queueOf(size) {
  const { createPipeline } = await import('nestjs-resilience-starter/core');
  const { OUR_OPTIONS } = await import('./contenders.mjs');
  const limit = { concurrencyLimit: { limit: 1, maxQueue: 1_000_000 } };
  const pipeline = createPipeline(Object.assign({}, ...Object.values(OUR_OPTIONS), limit));
  const queue = { next: undefined };
  const work = () => new Promise((resolve) => (queue.next = resolve));
  queue.join = (options) => pipeline.execute(work, options);
  for (let n = 0; n <= size; n++) void queue.join();
  return queue;
}

const SCENARIOS = {
  call: async (contender, parts) => oneAfterAnother(await guard(contender, noOp, parts?.split('+'))),

  signal: async (contender) => oneAfterAnother(await guard(contender, async ({ signal }) => signal.aborted)),

  async refusal(contender) {
    let reached = 0;
    const failing = () => Promise.reject(new Error(`failure ${++reached}`));
    const call = await guard(contender, failing, ['breaker']);
    for (let n = 0; n < 100; n++) await call().catch(() => {});
    const opened = reached;
    return async () => {
      for (let n = 0; n < 1000; n++) {
        try {
          await call();
        } catch {}
      }
      if (reached !== opened) throw new Error(`The circuit of ${contender} did not stay open.`);
      return 1000;
    };
  },

  async queuedBytes(contender) {
    const callers = 100_000;
    const held = [];
    const call = await guard(contender, () => new Promise((resolve) => held.push(resolve)));
    const promises = Array.from({ length: callers });
    globalThis.gc();
    const before = process.memoryUsage().heapUsed;
    for (let n = 0; n < callers; n++) promises[n] = call();
    await new Promise((resolve) => setImmediate(resolve));
    globalThis.gc();
    return (process.memoryUsage().heapUsed - before) / promises.length;
  },

  async throughQueue(_contender, size) {
    const queue = await queueOf(Number(size));
    return async () => {
      for (let n = 0; n < 1000; n++) {
        void queue.join();
        queue.next();
        await Promise.resolve();
      }
      return 1000;
    };
  },

  async abortInQueue(_contender, size) {
    const queue = await queueOf(Number(size));
    return oneAfterAnother(() => {
      const caller = new AbortController();
      const call = queue.join({ signal: caller.signal }).catch(() => {});
      caller.abort('gone');
      return call;
    });
  },

  async plainAwait(_contender, when) {
    if (when === 'after') await (await guard('ours', noOp))();
    return oneAfterAnother(noOp);
  },
};

/** Nanoseconds of CPU time, the collector's threads included. */
function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) * 1000;
}

const [scenario, contender, variant] = process.argv.slice(2);
const batch = await SCENARIOS[scenario](contender, variant);
let units = 0;

async function runFor(ms) {
  const end = cpuTime() + ms * 1e6;
  while (cpuTime() < end) {
    units += await batch();
    // A service returns to its event loop, and so pays for the timers that its calls left.
    await new Promise((resolve) => setImmediate(resolve));
  }
  process.send({ cpu: cpuTime(), units });
}

process.on('message', (ms) => void runFor(ms));
process.on('disconnect', () => process.exit());
process.send(typeof batch === 'number' ? batch : 'ready');
