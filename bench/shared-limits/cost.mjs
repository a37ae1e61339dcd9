import { once } from 'node:events';
import { Redis } from 'ioredis';
import pg from 'pg';
import { RateLimiterPostgres, RateLimiterRedis } from 'rate-limiter-flexible';
import { median } from '../median.mjs';
import { bootSharing } from './app.mjs';

const NEVER_REACHED = 1_000_000;
const ROUNDS = 7;
const ROUND_MS = 300;

async function startPeer(url) {
  const options = { points: NEVER_REACHED, duration: 1 };
  if (url.startsWith('redis')) {
    const storeClient = new Redis(url);
    await once(storeClient, 'ready');
    return { limiter: new RateLimiterRedis({ ...options, storeClient }), close: () => storeClient.disconnect() };
  }
  const storeClient = new pg.Pool({ connectionString: url });
  const limiter = await new Promise((resolve, reject) => {
    const made = new RateLimiterPostgres({ ...options, storeClient }, (error) =>
      error ? reject(error) : resolve(made),
    );
  });
  return { limiter, close: () => storeClient.end() };
}

async function microsecondsPerCall(call, callers) {
  const start = performance.now();
  let calls = 0;
  async function caller() {
    for (; performance.now() - start < ROUND_MS; calls++) await call();
  }
  await Promise.all(Array.from({ length: callers }, caller));
  return ((performance.now() - start) * 1000) / calls;
}

/** Time for each call under a limit that is never reached. The two take turns. */
export async function compareCost(url) {
  const { app, pipeline } = await bootSharing(url, { limit: NEVER_REACHED });
  const peer = await startPeer(url);
  const rows = {};
  for (const callers of [1, 50]) {
    const rounds = [];
    while (rounds.length < ROUNDS) {
      const ours = await microsecondsPerCall(() => pipeline.execute(() => {}), callers);
      const theirs = await microsecondsPerCall(() => peer.limiter.consume('provider'), callers);
      rounds.push({ ours, theirs });
    }
    rows[`${callers} at once`] = {
      'ours, µs': Math.round(median(rounds.map(({ ours }) => ours))),
      'rate-limiter-flexible, µs': Math.round(median(rounds.map(({ theirs }) => theirs))),
      'times ours': Number(median(rounds.map(({ ours, theirs }) => theirs / ours)).toFixed(2)),
    };
  }
  await Promise.all([app.close(), peer.close()]);
  return rows;
}
