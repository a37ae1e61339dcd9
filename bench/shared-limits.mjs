// A rate limit that four processes share, as the provider sees it, and what a call costs beside rate-limiter-flexible.
import { closeServers, startPostgres, startRedis } from '../test/support/servers.mjs';
import { compareCost } from './shared-limits/cost.mjs';
import { runFleet } from './shared-limits/fleet.mjs';

const LIMIT = Number(process.argv[2] ?? 20);

try {
  for (const [name, start] of Object.entries({ Redis: startRedis, PostgreSQL: startPostgres })) {
    const server = await start();
    for (const rate of [{ limit: LIMIT }, { limit: LIMIT, burst: 1 }]) {
      const { rows, failed, longestStoreWaitMs } = await runFleet(server, rate);
      console.log(`\n${name}: four replicas share ${JSON.stringify(rate)} a second`);
      console.table(rows);
      console.log(`${failed} calls failed. The longest wait for the store was ${Math.round(longestStoreWaitMs)} ms.`);
    }
    console.table(await compareCost(server.url));
    await server.close();
  }
} finally {
  await closeServers();
}
