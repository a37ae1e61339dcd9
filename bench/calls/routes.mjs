// Requests for each second of a server's CPU time, on trivial routes with and without the library and its policies.
import { Pool } from 'undici';
import { startServerProcess } from './server-process.mjs';

const CONNECTIONS = 16;
const REQUESTS_EACH = 25;
const WARM_UP_ROUNDS = 50;
const ROUNDS = 60;

async function startServer(...args) {
  const { url, ask: cpuSeconds, stop } = await startServerProcess('route-server.mjs', ...args);
  const pool = new Pool(url, { connections: CONNECTIONS });
  async function client(path) {
    for (let n = 0; n < REQUESTS_EACH; n++) {
      const { statusCode, body } = await pool.request({ method: 'GET', path });
      if ((await body.text()) !== 'ok') throw new Error(`${path} answered ${statusCode}.`);
    }
  }
  async function load(path) {
    const start = await cpuSeconds();
    await Promise.all(Array.from({ length: CONNECTIONS }, () => client(path)));
    return (await cpuSeconds()) - start;
  }
  return { load, stop: () => pool.close().finally(stop) };
}

/** Each route's rate over many short rounds. They take turns in a changing order, so that drift meets all alike. */
export async function measureRoutes() {
  const servers = await Promise.all([startServer('bare'), startServer(), startServer(), startServer('propagating')]);
  // No policy ever runs in `idle`. On Node 20 the first guarded call slows every promise of its process.
  const [bare, idle, busy, propagating] = servers;
  const routes = Object.entries({
    bare: () => bare.load('/unguarded'),
    imported: () => idle.load('/unguarded'),
    propagated: () => propagating.load('/unguarded'),
    unguarded: () => busy.load('/unguarded'),
    decorated: () => busy.load('/decorated'),
    intercepted: () => busy.load('/intercepted'),
  }).map(([name, load]) => ({ name, load, seconds: 0 }));
  try {
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const route of routes.toSorted(() => Math.random() - 0.5)) {
        const seconds = await route.load();
        if (round >= 0) route.seconds += seconds;
      }
    }
  } finally {
    await Promise.all(servers.map((server) => server.stop()));
  }
  const requests = ROUNDS * CONNECTIONS * REQUESTS_EACH;
  return Object.fromEntries(routes.map(({ name, seconds }) => [name, requests / seconds]));
}
