import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from '@jest/globals';

/** Runs a program against the built package, on the real clock. It fails unless the program exits by itself, cleanly. */
async function run(program) {
  const source = `
    import { createPipeline } from 'nestjs-resilience-starter/core';
    const never = () => new Promise(() => {});
    const down = () => Promise.reject('down');
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    const print = (value) => console.log(value?.name ?? value);
    ${program}`;
  const flags = ['--expose-gc', '--input-type=module', '--eval', source];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, flags, { timeout: 30_000 });
  expect(stderr).toBe('');
  return stdout.trim().split('\n');
}

describe('an idle policy lets the process exit', () => {
  it('after calls that queued, succeeded and opened a circuit', async () => {
    const output = await run(`
      const pipeline = createPipeline({
        retry: { maxRetries: 1, delay: 1, budget: {} },
        rateLimit: { limit: 100, period: '1h' },
        concurrencyLimit: { limit: 1, maxWait: '1h' },
        circuitBreaker: { minimumNumberOfCalls: 4, waitDurationInOpenState: '1h' },
        timeLimit: { duration: '1h' },
      });
      await Promise.all([pipeline.execute(() => sleep(1)), pipeline.execute(() => 1)]);
      for (let n = 0; n < 2; n++) await pipeline.execute(down).catch(print);`);
    expect(output).toEqual(['down', 'CircuitOpenError']);
  });

  it('after an abort of a sleep, of each kind of wait, and of hung work', async () => {
    const output = await run(`
      const controller = new AbortController();
      const start = (pipeline, work) => pipeline.execute(work, { signal: controller.signal }).catch(print);
      const lock = createPipeline({ concurrencyLimit: { limit: 1, maxWait: '1h' }, timeLimit: { duration: '1h' } });
      const paced = createPipeline({ rateLimit: { limit: 1, period: '1h', maxWait: '2h' } });
      start(createPipeline({ retry: { delay: '1h' } }), down);
      for (const pipeline of [lock, lock, paced, paced]) start(pipeline, never);
      await sleep(1);
      controller.abort('gone');`);
    expect(output).toEqual(Array(5).fill('gone'));
  });
});

it.each([
  ['a sleep', '{ retry: { delay: 50 } }', `({ attempt }) => (attempt > 1 ? 'done' : down())`, 'done'],
  ['a token', '{ rateLimit: { limit: 1, period: 200 } }', `() => 'done'`, 'done'],
  ['a time limit', '{ timeLimit: { duration: 200 } }', 'never', 'TimeLimitExceededError'],
])(
  'a call that waits for %s keeps the process alive, also after an idle spell',
  async (_wait, options, work, outcome) => {
    const output = await run(`
    const pipeline = createPipeline(${options});
    await pipeline.execute(() => 1);
    pipeline.execute(${work}).then(print, print);`);
    expect(output).toEqual([outcome]);
  },
);

it('a caller in a queue keeps the process alive until its maxWait', async () => {
  const output = await run(`
    const lock = createPipeline({ concurrencyLimit: { limit: 1, maxWait: 50 } });
    lock.execute(never);
    lock.execute(never).catch(print);`);
  expect(output).toEqual(['ConcurrencyLimitExceededError']);
});

it('a wait of more than 2^31 ms neither ends early nor warns', async () => {
  const output = await run(`
    const controller = new AbortController();
    const pipeline = createPipeline({ retry: { delay: '30d' }, timeLimit: { duration: '30d' } });
    let runs = 0;
    for (const work of [down, never]) pipeline.execute(() => (runs++, work()), { signal: controller.signal }).catch(print);
    await sleep(100);
    print(runs);
    controller.abort('gone');`);
  expect(output).toEqual(['2', 'gone', 'gone']);
});

it('work that rejects after its time limit or its abort is no unhandled rejection', async () => {
  const output = await run(`
    const pipeline = createPipeline({ timeLimit: { duration: 5 } });
    const rejects = [];
    const late = () => new Promise((_, reject) => rejects.push(reject));
    const controller = new AbortController();
    const calls = [{ signal: controller.signal }, {}].map((options) => pipeline.execute(late, options).catch(print));
    controller.abort('gone');
    await Promise.all(calls);
    for (const reject of rejects) reject(new Error('late'));
    await sleep(10);`);
  expect(output).toEqual(['gone', 'TimeLimitExceededError']);
});

it('nothing of an answered call is kept, by its policies, its signal or the attempt around it', async () => {
  const output = await run(`
    const pipeline = createPipeline({
      retry: { budget: {} },
      concurrencyLimit: { limit: 1, maxWait: '1h' },
      circuitBreaker: {},
      timeLimit: { duration: '1h' },
    });
    const { signal } = new AbortController();
    await createPipeline().execute(async () => {
      const results = await Promise.all(
        Array.from({ length: 100 }, () => pipeline.execute(() => ({}), { signal }).then((result) => new WeakRef(result))),
      );
      await sleep(1);
      gc();
      print(results.filter((result) => result.deref()).length);
    });`);
  expect(output).toEqual(['0']);
});

describe('a finished call holds nothing', () => {
  const pipeline = `createPipeline({ retry: { delay: 1 }, circuitBreaker: {}, timeLimit: { duration: 50 } })`;

  it.each([
    ['returns', 'return result;'],
    ['listens to its signal', `signal.addEventListener('abort', () => print([argument, result])); return result;`],
    ['fails', 'throw result;'],
    ['hangs at first', 'return attempt === 1 ? (globalThis.hung = never()) : result;'],
  ])('though work that %s leaves a timer running', async (_how, ending) => {
    const output = await run(`
      const pipeline = ${pipeline};
      const leaveTimer = () => setInterval(() => {}, 1000).unref();
      async function call() {
        const [argument, result] = [{}, {}];
        const work = ({ attempt, signal }) => { leaveTimer(argument); ${ending} };
        await pipeline.execute(work).catch(() => {});
        return [new WeakRef(argument), new WeakRef(result)];
      }
      const references = await call();
      await sleep(1);
      gc();
      print(references.filter((reference) => reference.deref()).length);`);
    expect(output).toEqual(['0']);
  });

  it.each([
    ['from a timer', 'setImmediate(next)'],
    ['before it returns', 'await null; next()'],
  ])('though each call starts the next %s', async (_how, goOn) => {
    const output = await run(`
      const pipeline = ${pipeline};
      const heap = () => (gc(), process.memoryUsage().heapUsed);
      let [calls, before] = [0, 0];
      function next() {
        if (++calls === 2000) before = heap();
        if (calls === 42_000) return print(heap() - before);
        pipeline.execute(async () => { ${goOn}; });
      }
      next();`);
    // The smallest object, kept for each call, would make twice this.
    expect(Number(output[0])).toBeLessThan(500_000);
  });
});
