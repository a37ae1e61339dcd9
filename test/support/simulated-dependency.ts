import { ConcurrencyLimitPolicy } from '../../libs/resilience/src/core/index.js';
import { errorWith, ManualClock } from './harness.js';

/**
 * Drives a concurrency limit with callers that call again at once, against a dependency that shares its capacity among
 * the calls that it has. Each phase lasts `turns` base latencies. `used` is a share of the capacity, and `latency` a
 * multiple of the base, over the whole phase.
 */
export async function simulate(options, phases, { noise = 0.1, callers = 120, turns = 300, seed = 1 } = {}) {
  const clock = new ManualClock();
  const policy = new ConcurrencyLimitPolicy({ ...options, clock });
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  // Log-normal, with a mean of 1.
  const jitter = () => Math.exp(noise * normal() - noise ** 2 / 2);

  // Answers fall on steps of 5 ms, and each step is one timer, which keeps the run quick.
  const due = new Map<number, (() => void)[]>();
  const sleep = (ms) =>
    new Promise<void>((resolve) => {
      const at = clock.now() + 5 * Math.max(Math.round(ms / 5), 1);
      if (!due.has(at)) clock.setTimer(() => due.get(at)!.forEach((wake) => wake()), at - clock.now());
      due.set(at, [...(due.get(at) ?? []), resolve]);
    });

  let phase;
  let running = 0;
  async function dependency() {
    if (phase.refuses && running >= phase.capacity)
      return sleep(20).then(() => Promise.reject(errorWith({ status: 429 })));
    const since = clock.now();
    await sleep(phase.base * Math.max(++running / phase.capacity, 1) * jitter());
    running--;
    phase.times.push(clock.now() - since);
    phase.limits.add(policy.limit);
  }

  const callAgainAndAgain = () => void policy.execute(dependency).then(callAgainAndAgain, callAgainAndAgain);
  const results: Record<string, number>[] = [];
  for (const given of phases) {
    phase = { base: 100, ...given, times: [], limits: new Set() };
    if (results.length === 0) for (let n = 0; n < callers; n++) callAgainAndAgain();
    await clock.advance(turns * phase.base);

    const { times, capacity, base, limits } = phase;
    const used = times.length / (turns * capacity);
    const latency = times.reduce((sum, time) => sum + time, 0) / times.length / base;
    results.push({ used, latency, limit: policy.limit, lowest: Math.min(...limits), highest: Math.max(...limits) });
  }
  return results;
}
