import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../../test/faults/proxy.mjs';

const SKEWS_MS = [0, 30_000, -30_000, 3_600_000];
const PHASE_MS = 5000;

/** The machine's monotonic clock, which all its processes share. */
export const machineTime = () => Number(process.hrtime.bigint()) / 1e6;

/** Each line that it gets is one call: its replica, and when it started. Arrivals bunch when this process stalls. */
async function startProvider() {
  const calls = [];
  const server = createServer((input) => {
    createInterface({ input })
      .on('error', () => {})
      .on('line', (line) => calls.push(JSON.parse(line)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { calls, port: server.address().port, close: () => server.close() };
}

function busiestSecond(unsorted) {
  const calls = unsorted.toSorted((one, other) => one.at - other.at);
  let first = 0;
  const counts = calls.map(({ at }, last) => {
    while (calls[first].at <= at - 1000) first++;
    return last - first + 1;
  });
  return Math.max(...counts);
}

async function answersOf(replicas, message) {
  const answers = replicas.map((replica) => once(replica, 'message', { signal: AbortSignal.timeout(60_000) }));
  if (message) for (const replica of replicas) replica.send(message);
  return (await Promise.all(answers)).map(([answer]) => answer);
}

/** Four replicas call through a store that is well, stopped, back, silent and back. Gives what the provider saw. */
export async function runFleet(server, rate) {
  const [provider, proxy] = await Promise.all([startProvider(), startProxy(server)]);
  const replicas = SKEWS_MS.map((skewMs, rank) => {
    const settings = { url: proxy.url, rate, providerPort: provider.port, rank, skewMs };
    return fork(new URL('replica.mjs', import.meta.url), [JSON.stringify(settings)]);
  });
  const phases = {
    well: () => replicas.forEach((replica) => replica.send('go')),
    stopped: () => server.stop(),
    restarted: () => server.start(),
    silent: () => proxy.stall(),
    'heard again': () => proxy.resume(),
  };
  try {
    await answersOf(replicas);
    // Long enough for each replica to have heard of the last one.
    await sleep(1500);
    const rows = {};
    for (const [phase, begin] of Object.entries(phases)) {
      const from = machineTime();
      await begin();
      await sleep(PHASE_MS);
      rows[phase] = describePhase(provider.calls, from, rate.limit);
    }
    const reports = await answersOf(replicas, 'report');
    const failed = reports.reduce((sum, report) => sum + report.failed, 0);
    return { rows, failed, longestStoreWaitMs: Math.max(...reports.map((report) => report.longestStoreWaitMs)) };
  } finally {
    for (const replica of replicas) replica.kill();
    proxy.close();
    provider.close();
  }
}

function describePhase(allCalls, from, limit) {
  const calls = allCalls.filter(({ at }) => at >= from);
  const byReplica = SKEWS_MS.map((_, rank) => calls.filter((call) => call.rank === rank).length);
  return {
    'busiest second': busiestSecond(allCalls.filter(({ at }) => at >= from - 1000)),
    'share used': Number((calls.length / ((limit * (machineTime() - from)) / 1000)).toFixed(2)),
    'least part of a replica': Number((Math.min(...byReplica) / calls.length).toFixed(2)),
  };
}
