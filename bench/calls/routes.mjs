// Requests for each second of the server's CPU time, on three routes of one app. The load comes from this process.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Pool } from 'undici';

const ROUTES = ['unguarded', 'decorated', 'intercepted'];
const CONNECTIONS = 16;
const REQUESTS = 2000;
const WARM_UP_ROUNDS = 5;
const ROUNDS = 25;

/** Each route's rates, from short rounds that take turns so that the machine's drift meets all alike. */
export async function measureRoutes() {
  const server = fork(new URL('route-server.mjs', import.meta.url));
  const [url] = await once(server, 'message');
  const pool = new Pool(url, { connections: CONNECTIONS });
  const cpuSeconds = async () => (server.send('cpu'), (await once(server, 'message'))[0]);
  const client = async (route) => {
    for (let n = 0; n < REQUESTS / CONNECTIONS; n++) {
      const { statusCode, body } = await pool.request({ method: 'GET', path: `/${route}` });
      if ((await body.text()) !== 'ok') throw new Error(`/${route} answered ${statusCode}.`);
    }
  };
  const rates = Object.fromEntries(ROUTES.map((route) => [route, []]));
  try {
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const route of ROUTES) {
        const start = await cpuSeconds();
        await Promise.all(Array.from({ length: CONNECTIONS }, () => client(route)));
        if (round >= 0) rates[route].push(REQUESTS / ((await cpuSeconds()) - start));
      }
    }
  } finally {
    await pool.close();
    server.kill();
  }
  return rates;
}
