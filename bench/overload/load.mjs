import { setTimeout as sleep } from 'node:timers/promises';

function seeded(seed) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** Times between `from` and `to` at random intervals, in milliseconds. Every contender gets the same ones. */
export function randomTimes(perSecond, from, to) {
  const random = seeded(20_240_607);
  const interval = () => (-Math.log(random()) * 1000) / perSecond;
  const times = [];
  for (let at = from + interval(); at < to; at += interval()) times.push(at);
  return times;
}

export function evenTimes(intervalMs, to) {
  return Array.from({ length: Math.floor(to / intervalMs) }, (_, n) => (n + 0.5) * intervalMs);
}

/** Gives a function that draws the next path. `mix` holds each path's share of the requests. */
function randomPaths(mix) {
  const random = seeded(19_700_101);
  return () => {
    let left = random();
    return Object.keys(mix).find((path) => (left -= mix[path]) < 0);
  };
}

/** Sends each request at its time, whatever became of the others. Times in the answers count from the start. */
export async function openLoop(client, mix, times) {
  const nextPath = randomPaths(mix);
  const start = performance.now();
  const answers = [];
  for (const at of times.toSorted((one, other) => one - other)) {
    const early = start + at - performance.now();
    if (early > 0) await sleep(Math.ceil(early));
    answers.push(client.get(nextPath(), start + at));
  }
  return (await Promise.all(answers)).map(({ path, outcome, dueAt, endedAt }) => ({
    path,
    outcome,
    latency: endedAt - dueAt,
    endedAt: endedAt - start,
  }));
}

/** Each caller waits for its answer before it asks again. Gives how many were served, and in how many seconds. */
export async function closedLoop(client, path, { callers, requests }) {
  const start = performance.now();
  let [sent, served] = [0, 0];
  async function caller() {
    while (sent++ < requests) {
      const { outcome } = await client.get(path);
      if (outcome === 'served') served++;
    }
  }
  await Promise.all(Array.from({ length: callers }, caller));
  return { served, seconds: (performance.now() - start) / 1000 };
}
