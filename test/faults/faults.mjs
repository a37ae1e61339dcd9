// The rows of the matrix. `inflict` resolves once the store can be used again.
//   on           the stores that it applies to
//   quick        those of them on which `npm test` runs it
//   lasts        enqueues must fail meanwhile, and every instance must show store_up 0
//   storeIsWell  no enqueue may fail, and store_up must stay 1
//   logs         what the log must say
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, startPostgres } from '../support/servers.mjs';
import { isRedis, redis, sql, startRedisReplica } from './stores.mjs';

const SERVERS = ['PostgreSQL', 'PgBouncer', 'Redis'];
/** Longer than a lease. */
const OUTAGE_MS = 12_000;
/** How long the address goes on leading to the old primary. */
const ADDRESS_LAG_MS = 8000;
const DOWN_AND_BACK = [/job store .* is unavailable/, /job store is available again/];

export const FAULTS = [
  { name: 'The server restarts', on: SERVERS, logs: DOWN_AND_BACK, inflict: ({ server }) => server.restart() },
  {
    name: 'The server is down for 12 s',
    on: SERVERS,
    quick: ['Redis'],
    lasts: true,
    logs: DOWN_AND_BACK,
    async inflict({ server }) {
      await server.stop();
      await sleep(OUTAGE_MS);
      await server.start();
    },
  },
  {
    name: 'Every connection is reset, five times',
    on: SERVERS,
    async inflict({ proxy }) {
      for (let round = 0; round < 5; round++) {
        await sleep(600);
        proxy.reset();
      }
    },
  },
  {
    name: 'Writes arrive, but their answers are lost',
    on: SERVERS,
    logs: DOWN_AND_BACK,
    async inflict({ proxy }) {
      proxy.loseReplies();
      await sleep(1500);
      proxy.reset();
    },
  },
  {
    name: 'The network stalls for 12 s',
    on: SERVERS,
    lasts: true,
    logs: [/No answer for 5 s/, ...DOWN_AND_BACK],
    async inflict({ proxy }) {
      proxy.stall();
      await sleep(OUTAGE_MS);
      proxy.resume();
    },
  },
  {
    name: 'Open connections go silent for good',
    on: SERVERS,
    quick: ['PostgreSQL', 'Redis'],
    logs: [/No answer for 5 s/, ...DOWN_AND_BACK],
    inflict: ({ proxy }) => proxy.silence(),
  },
  {
    name: 'Only the wait for new jobs goes silent',
    on: ['PostgreSQL', 'Redis'],
    logs: [/connection .*(is|was) replaced/],
    async inflict({ proxy }) {
      await eventually(() => proxy.listeners() === 2);
      proxy.silence((link) => link.waitsForJobs);
      await eventually(() => assert.equal(proxy.listeners(), 2, 'The silent connections were not replaced'));
    },
  },
  {
    name: 'A failover leaves the old primary read-only',
    on: ['PostgreSQL', 'Redis'],
    quick: ['Redis'],
    lasts: true,
    logs: [/READONLY|master -> replica|read-only/, ...DOWN_AND_BACK],
    inflict: (parts) => (isRedis(parts.server) ? failOverRedis(parts) : failOverPostgres(parts)),
  },
  {
    name: 'The primary stops, and Sentinel promotes a replica',
    on: ['Sentinel'],
    logs: DOWN_AND_BACK,
    inflict: ({ server }) => server.stop(),
  },
  {
    name: 'The store refuses writes for 12 s',
    on: [...SERVERS, 'Embedded'],
    quick: ['PostgreSQL', 'Embedded'],
    lasts: true,
    logs: DOWN_AND_BACK,
    async inflict(parts) {
      await refuseWrites(parts, true);
      await sleep(OUTAGE_MS);
      await refuseWrites(parts, false);
    },
  },
  {
    name: 'The disk is full for 12 s',
    on: ['Embedded'],
    needsSmallDisk: true,
    job: { takesMs: 700, bytes: 20_000 },
    lasts: true,
    logs: [/No space left|is full/, /embedded store is open again/, ...DOWN_AND_BACK],
    async inflict({ cell }) {
      const [app] = cell.instances;
      await app.ask('fillDisk');
      await sleep(OUTAGE_MS / 2);
      // Until now statements have failed one by one. This crashes PostgreSQL.
      await assert.rejects(app.ask('query', 'CHECKPOINT'));
      await sleep(OUTAGE_MS / 2);
      await app.ask('freeDisk');
    },
  },
  {
    name: 'Three workers contend for 10,000 quick jobs',
    on: ['PostgreSQL', 'Redis'],
    instances: [{}, {}, {}],
    storeIsWell: true,
    inflict: ({ cell }) => burst(cell, 10_000),
  },
  {
    name: 'The default isolation is repeatable read',
    on: ['PostgreSQL', 'PgBouncer'],
    postgresSettings: { default_transaction_isolation: 'repeatable read' },
    storeIsWell: true,
    inflict: ({ cell }) => burst(cell, 500),
  },
  {
    name: 'Our own event loop stalls for 5.5 s',
    on: [...SERVERS, 'Embedded'],
    storeIsWell: true,
    async inflict({ cell }) {
      const ids = Array.from({ length: 30 }, () => cell.newId());
      const errors = await cell.instances[0].ask('blockLoop', ids, 5500);
      assert(errors.length === 0, `${errors.length} enqueues in flight failed: ${errors[0]}`);
      for (const id of ids) cell.acknowledged.add(id);
    },
  },
  {
    name: "Two instances' clocks are 30 s apart",
    on: SERVERS,
    instances: [{}, { clockAheadMs: 30_000 }],
    job: { takesMs: 6000 },
    enqueueEveryMs: 500,
    storeIsWell: true,
    logs: [/clock is 30 s ahead of the job store's/],
    async inflict({ cell }) {
      await sleep(6000);
      const lines = cell.instances.flatMap(({ logs }) => logs);
      assert(!lines.some((line) => line.includes('lease')), "The instances took each other's jobs");
      const offsets = await Promise.all(cell.instances.map(async ({ scrape }) => (await scrape()).clockOffset));
      assert.deepEqual(
        offsets.map((seconds) => Math.abs(Math.round(seconds))),
        [0, 30],
      );
    },
  },
];

async function burst(cell, count) {
  for (let sent = 0; sent < count; sent += 250) {
    await Promise.all(Array.from({ length: 250 }, () => cell.enqueue({})));
  }
  await eventually(() => cell.successes.size >= count, 180_000);
}

/** Redis holds back writes until the replica has them all, and then the two change roles. */
async function failOverRedis({ cell, server, proxy }) {
  const replica = await startRedisReplica(cell, server);
  await eventually(() => redis(server, 'FAILOVER'));
  await eventually(async () => (await redis(replica, 'ROLE'))[0] === 'master');
  await sleep(ADDRESS_LAG_MS);
  proxy.redirect(replica);
}

async function failOverPostgres({ cell, server, proxy }) {
  const standby = cell.own(await startPostgres({ standbyOf: server }));
  await refuseWrites({ server }, true);
  // Statements that began before the change may still write.
  await sleep(1000);
  const { written } = await sql(server, 'SELECT pg_current_wal_flush_lsn() AS written');
  await eventually(async () => (await sql(standby, `SELECT pg_last_wal_replay_lsn() >= '${written}' AS has`)).has);
  await sql(standby, 'SELECT pg_promote()');
  await sleep(ADDRESS_LAG_MS);
  proxy.redirect(standby);
}

/** PostgreSQL turns read-only, Redis runs out of memory, and the embedded store may write no byte to any file. */
async function refuseWrites({ cell, server }, refuses) {
  if (!server) {
    execFileSync('prlimit', [`--pid=${cell.instances[0].pid}`, `--fsize=${refuses ? 0 : 'unlimited'}:`]);
  } else if (isRedis(server)) {
    await redis(server, 'CONFIG', 'SET', 'maxmemory', refuses ? 1 : 0);
  } else {
    await sql(server, `ALTER SYSTEM SET default_transaction_read_only = ${refuses}`, 'SELECT pg_reload_conf()');
  }
}
