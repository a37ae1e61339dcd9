// The first burst of queries after Ready against a steady one, with 20 ms added to each new connection.
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';
import pg from 'pg';
import { startRelay } from '../test/support/relay.mjs';
import { eventually, startPostgres } from '../test/support/servers.mjs';
import { median } from './median.mjs';

const CONNECTIONS = 10;
const STARTS = 61;
const STEADY_BURSTS = 9;
const TARGET = 1.5;

// Every burst follows the same pause, so that the first is not the only one to find the machine asleep.
async function burst(pool) {
  await sleep(20);
  const startedAt = performance.now();
  await Promise.all(Array.from({ length: CONNECTIONS }, () => pool.query('SELECT 1')));
  return performance.now() - startedAt;
}

async function start(relay, enabled) {
  const pool = new pg.Pool({ connectionString: relay.url, min: CONNECTIONS, max: CONNECTIONS });
  const imports = [ResilienceModule.forRoot({ config: { warmup: { enabled } } })];
  const providers = [{ provide: 'db', useValue: pool }];
  const app = await NestFactory.create({ module: class App {}, imports, providers }, { logger: false });
  await app.listen(0, '127.0.0.1');
  const ready = `${await app.getUrl()}/health/ready`;
  await eventually(async () => (await (await fetch(ready)).json()).status === 'ok');

  const before = relay.accepted;
  const first = await burst(pool);
  const opened = relay.accepted - before;
  const steady = [];
  while (steady.length < STEADY_BURSTS) steady.push(await burst(pool));
  await app.close();
  await pool.end();
  return { first, opened, steady: median(steady) };
}

function summary(starts) {
  const figure = (pick) => Number(median(starts.map(pick)).toFixed(2));
  return {
    'first burst (ms)': figure(({ first }) => first),
    'steady burst (ms)': figure(({ steady }) => steady),
    ratio: figure(({ first, steady }) => first / steady),
    'connections opened': figure(({ opened }) => opened),
  };
}

const postgres = await startPostgres();
const relay = Object.assign(await startRelay(postgres.url), { delay: 20 });
const [warm, cold] = [[], []];
while (warm.length < STARTS) {
  warm.push(await start(relay, true));
  cold.push(await start(relay, false));
}
await relay.close();
await postgres.close();

const results = { warm: summary(warm), cold: summary(cold) };
const met = results.warm.ratio <= TARGET;
console.log(`Bursts of ${CONNECTIONS} queries on pg; medians of ${STARTS} starts, on Node ${process.version}`);
console.table(results);
console.log(`Target, a warm ratio of at most ${TARGET}: ${met ? 'met' : 'missed'}`);
process.exitCode = met ? 0 : 1;
