// Pins a release: writes its API, its build and samples of what it stores into test/release/<version>/, which then never changes.
//
//   git clone --branch <tag> . ../release && npm run --prefix ../release setup
//   node test/release/pin.mjs ../release <version>
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { Redis } from 'ioredis';
import ts from 'typescript';
import { Clinic, launch, runScript, startProvider, tempFolder } from '../../scripts/clinic/rig.mjs';
import { entryPoints } from '../../scripts/release/entry-points.mjs';
import { closeServers, eventually, findProgram, startPostgres, startRedis } from '../support/servers.mjs';
import { pack } from './archives.mjs';

const BACKDATE = `--import=${new URL('making/backdate.mjs', import.meta.url).href}`;
// As far as the clinic books.
const FAR_AHEAD = { startsAt: `${new Date().getFullYear() + 9}-01-15T09:30:00Z` };
const BAD_NUMBER = { ...FAR_AHEAD, patientPhone: '+15550000000' };

const release = resolve(process.argv[2]);
const version = process.argv[3];
const pinned = (file) => resolve('test/release', version, file);

function pinApi() {
  copyFileSync(join(release, 'api-report.txt'), pinned('api-report.txt'));

  const entries = Object.values(entryPoints(release));
  const declarations = ts
    .createProgram(entries, { module: ts.ModuleKind.NodeNext, types: [] })
    .getSourceFiles()
    .map(({ fileName }) => relative(release, fileName))
    .filter((file) => file.startsWith('dist/'));
  pack(pinned('declarations.tar.xz'), release, ['package.json', ...declarations]);
}

/** So that tests can run it beside today's build. */
function pinBuild() {
  const scripts = readdirSync(join(release, 'dist/esm'), { recursive: true }).filter((file) => /\.c?js$/.test(file));
  pack(pinned('build.tar.xz'), release, ['package.json', ...scripts.map((file) => `dist/esm/${file}`)]);
}

/** Runs a script of `making/`, and gives its jobs as the release's `get` shows them. */
async function store(script, settings) {
  const run = launch(process.execPath, [BACKDATE, `test/release/making/${script}`, release, JSON.stringify(settings)]);
  const { signal } = await run.exited;
  if (signal !== 'SIGKILL') throw new Error(run.log);
  return JSON.parse(run.log);
}

async function storeJobs(settings) {
  return { jobs: await store('store-jobs.mjs', settings), payments: await store('store-payments.mjs', settings) };
}

/** Leaves a reminder in each of its states, and gives the appointments as the release lists them. */
async function storeAppointments(env) {
  const provider = await startProvider();
  const clinic = await Clinic.create(provider, env);
  const run = launch(process.execPath, [BACKDATE, join(release, 'apps/clinic/dist/main.js')], { env: clinic.env });
  await run.until(async () => (await clinic.get('/health/ready')).status === 200);

  async function remind(patientName, booking, mode, status) {
    const appointment = await clinic.book({ patientName, ...booking });
    await clinic.remind(appointment, mode);
    await eventually(async () => (await clinic.statusOf(appointment)) === status);
  }

  await clinic.book({ patientName: 'Not reminded', ...FAR_AHEAD });
  await remind('Sent at once', FAR_AHEAD, 'direct', 'sent');
  await remind('Refused at once', BAD_NUMBER, 'direct', 'failed');
  await remind('Sent by a job', FAR_AHEAD, 'durable', 'sent');
  await remind('Refused in a job', BAD_NUMBER, 'durable', 'failed');
  provider.switchTo({ mode: 'down' });
  await remind('Due', FAR_AHEAD, 'durable', 'pending');
  await run.until(() => run.log.includes('attempt 1 failed'));

  const { body: appointments } = await clinic.get('/appointments');
  await run.end('SIGTERM');
  return appointments;
}

async function pinPostgres() {
  const { url } = await startPostgres();
  const appointments = await storeAppointments({ DATABASE_URL: url });
  const jobs = await storeJobs({ url });
  const dump = execFileSync(findProgram('pg_dump'), ['--no-owner', '--no-privileges', url], { encoding: 'utf8' });
  const folder = tempFolder();
  // Only recent releases of psql know `\restrict`.
  writeFileSync(join(folder, 'dump.sql'), dump.replaceAll(/^\\(un)?restrict .*$/gm, ''));
  pack(pinned('postgres.tar.xz'), folder, ['dump.sql']);
  return { ...jobs, appointments };
}

async function pinRedis() {
  const { url } = await startRedis();
  const jobs = await storeJobs({ url });
  const redis = new Redis(url);
  // Redis times the dead worker's lease by its own clock, which is not backdated.
  await eventually(async () => (await redis.keys('*:lock')).length === 0);
  await redis.save();
  const [, folder] = await redis.config('GET', 'dir');
  redis.disconnect();
  pack(pinned('redis.tar.xz'), folder, ['dump.rdb']);
  return jobs;
}

async function pinEmbedded() {
  const dataDir = tempFolder();
  const appointments = await storeAppointments({ DATA_DIR: dataDir });
  const jobs = await storeJobs({ url: 'embedded', dataDir });
  pack(pinned('embedded.tar.xz'), dataDir, ['pglite']);
  return { ...jobs, appointments };
}

await runScript(async () => {
  mkdirSync(pinned(''), { recursive: true });
  pinApi();
  pinBuild();
  try {
    const contents = { postgres: await pinPostgres(), redis: await pinRedis(), embedded: await pinEmbedded() };
    writeFileSync(pinned('contents.json'), `${JSON.stringify(contents, null, 2)}\n`);
  } finally {
    await closeServers();
  }
});
