// Requests for each second of a server's CPU time: on three routes of one app, and in an app without the library.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Pool } from 'undici';

const CONNECTIONS = 16;
const REQUESTS_EACH = 25;
const WARM_UP_ROUNDS = 25;
const ROUNDS = 30;

async function startServer(...args) {
  const child = fork(new URL('route-server.mjs', import.meta.url), args);
  const [url] = await once(child, 'message');
  const pool = new Pool(url, { connections: CONNECTIONS });
  const cpuSeconds = async () => (child.send('cpu'), (await once(child, 'message'))[0]);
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
  return { load, stop: () => pool.close().finally(() => child.kill()) };
}

/** Each route's rate over many short rounds. They take turns in a changing order, so that drift meets all alike. */
export async function measureRoutes() {
  const [app, bare] = await Promise.all([startServer(), startServer('bare')]);
  const routes = [
    { load: () => app.load('/unguarded'), seconds: 0 },
    { load: () => app.load('/decorated'), seconds: 0 },
    { load: () => app.load('/intercepted'), seconds: 0 },
    { load: () => bare.load('/unguarded'), seconds: 0 },
  ];
  try {
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const route of routes.toSorted(() => Math.random() - 0.5)) {
        const seconds = await route.load();
        if (round >= 0) route.seconds += seconds;
      }
    }
  } finally {
    await Promise.all([app.stop(), bare.stop()]);
  }
  return routes.map(({ seconds }) => (ROUNDS * CONNECTIONS * REQUESTS_EACH) / seconds);
}
