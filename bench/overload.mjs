// Offers a service more than it can do, from another process, and prints what each protection makes of it.
// npm run bench:overload -- --row 3x,3x-new --adapter fastify --contender load-shedding --seconds 10 --wait 20
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { drawChart } from './overload/chart.mjs';
import { Client } from './overload/client.mjs';
import { CONTENDERS, OURS, UNPROTECTED } from './overload/contenders.mjs';
import { closedLoop } from './overload/load.mjs';
import { ROWS, trivialRoute } from './overload/rows.mjs';
import { Service } from './overload/service.mjs';
import { roundsPerMs } from './overload/work.mjs';

const ADAPTERS = { express: 'Express', fastify: 'Fastify' };

function fail(message) {
  console.error(message);
  process.exit(2);
}

function readArguments() {
  const text = { type: 'string' };
  const options = { row: text, adapter: text, contender: text, seconds: text, wait: text, chart: text };
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    return fail(`${error.message}\nThe options are --${Object.keys(options).join(', --')}.`);
  }
}

const given = readArguments();

function chosen(option, table) {
  const known = Object.keys(table);
  const names = given[option]?.split(',') ?? known;
  if (!names.every((name) => known.includes(name))) fail(`--${option} takes some of ${known.join(',')}.`);
  return known.filter((name) => names.includes(name));
}

function number(option, otherwise, most) {
  const value = Number(given[option] ?? otherwise);
  return value >= 1 && value <= most ? value : fail(`--${option} takes a number from 1 to ${most}.`);
}

const rows = chosen('row', ROWS);
const adapters = chosen('adapter', ADAPTERS);
const contenders = chosen('contender', CONTENDERS);
const durationMs = number('seconds', 4, 60) * 1000;
const route = { waitMs: number('wait', 2, 200), roundsPerMs: roundsPerMs() };
const points = [];

/** The time that a request to each path takes of a service with no protection, for callers that wait their turn. */
async function measureCosts(service) {
  const client = new Client(service.port, { patienceMs: 10_000 });
  const callers = 16 + Math.ceil(route.waitMs);
  await client.open(callers);
  const costMs = {};
  for (const [path, rounds] of Object.entries({ '/light': 50, '/work': 25, '/heavy': 3, '/report': 0.3 })) {
    const { served, seconds } = await closedLoop(client, path, { callers, requests: rounds * callers });
    costMs[path] = (1000 * seconds) / served;
  }
  client.close();
  return costMs;
}

async function measureTrivial(services, names) {
  const compared = [...new Set([UNPROTECTED, ...names])];
  const started = await Promise.all(compared.map((name) => services[name].start()));
  const figures = await trivialRoute(started, durationMs);
  return Object.fromEntries(compared.map((name, index) => [name, figures[index]]));
}

async function measureRow(row, services, names, baseline) {
  await Promise.all(names.map((name) => services[name].start()));
  const results = {};
  for (const name of names) {
    results[name] = await row.measure({ service: services[name], ...baseline, durationMs });
    await services[name].stopIfBehind();
  }
  return results;
}

function report(adapter, row, results) {
  console.log(`\n${ADAPTERS[adapter]}: ${row.title}`);
  console.table(results);
  if (row.target && results[OURS]) console.log(`${row.isMet(results[OURS]) ? 'Met' : 'MISSED'}: ${row.target}.`);
}

function addPoints(adapter, { point }, results) {
  if (!point) return;
  const panel = `${ADAPTERS[adapter]}, ${point.keepAlive ? 'keep-alive' : 'new connections'}`;
  for (const [contender, { useful }] of Object.entries(results)) {
    points.push({ panel, contender, offered: point.multiple, useful });
  }
}

async function measureAdapter(adapter) {
  const names = contenders.filter((name) => CONTENDERS[name].adapters.includes(adapter));
  if (names.length === 0) return;
  const serviceOf = (contender) => [contender, new Service({ adapter, contender, ...route })];
  const services = Object.fromEntries(Object.keys(CONTENDERS).map(serviceOf));
  try {
    const costMs = await measureCosts(await services[UNPROTECTED].start());
    const capacity = 1000 / costMs['/work'];
    console.log(`\n${ADAPTERS[adapter]} has a capacity of ${Math.round(capacity)} requests a second.`);
    for (const row of rows.map((name) => ROWS[name])) {
      const results = await (row.measure
        ? measureRow(row, services, names, { capacity, costMs })
        : measureTrivial(services, names));
      report(adapter, row, results);
      addPoints(adapter, row, results);
    }
  } finally {
    await Promise.all(Object.values(services).map((service) => service.stop()));
  }
}

const setting = `A route waits ${route.waitMs} ms and computes for 4 ms. Clients give up after 1 s.`;
const machine = `Node ${process.versions.node}, ${availableParallelism()} cores.`;
console.log(setting, machine);
for (const adapter of adapters) await measureAdapter(adapter);
if (given.chart) writeFileSync(given.chart, drawChart(points, `${setting} ${machine}`));
console.log(`\nThat took ${Math.round(performance.now() / 1000)} s.`);
