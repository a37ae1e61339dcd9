import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';
import { freePort } from '../support/servers.mjs';

const PATHS = ['/health/live', '/health/ready', '/metrics'];
const OPTIONAL = [
  'bullmq',
  'ioredis',
  'pg',
  'mysql2',
  'typeorm',
  'knex',
  'undici',
  '@electric-sql/pglite',
  '@nestjs/terminus',
];

function boot(given) {
  const command = ['test/nest/fixtures/empty-app.mjs', JSON.stringify({ paths: PATHS, ...given })];
  const output = execFileSync(process.execPath, command, { encoding: 'utf8', timeout: 50_000 });
  const { files, handles, statuses } = JSON.parse(output);
  const hasLoaded = (folder: string) => files.some((file) => file.includes(folder));
  return {
    handles,
    statuses,
    // The tokens in jobs/api are there for every app.
    hasLoadedJobs: files.some((file) => /dist\/esm\/jobs\/(?!api\/)/.test(file)),
    hasLoadedShedding: hasLoaded('dist/esm/load-shedding/load-shedding.js'),
    loadedOf: (packages: string[]) => packages.filter((name) => hasLoaded(`node_modules/${name}/`)),
  };
}

describe('an app with an empty config', () => {
  it('serves probes and metrics with no optional module, and makes no timer or socket', () => {
    const app = boot({});
    expect(app.statuses).toEqual([200, 200, 200]);
    expect(app.loadedOf([...OPTIONAL, 'prom-client'])).toEqual(['prom-client']);
    expect(app.hasLoadedJobs).toBe(false);
    expect(app.hasLoadedShedding).toBe(false);
    expect(app.handles).toEqual([]);
  });

  // prom-client loads the OpenTelemetry API by itself, so only an app without metrics shows that we do not.
  it('loads neither prom-client nor OpenTelemetry when metrics are off', () => {
    const app = boot({ options: { config: { metrics: { enabled: false } } } });
    expect(app.statuses).toEqual([200, 200, 404]);
    expect(app.loadedOf(['prom-client', '@opentelemetry/api'])).toEqual([]);
  });

  // With metrics off, since prom-client imports it too.
  it.each([false, true])('with tracing.enabled: %s, loads the OpenTelemetry API accordingly', (enabled) => {
    const app = boot({ options: { config: { metrics: { enabled: false }, tracing: { enabled } } } });
    expect(app.loadedOf(['@opentelemetry/api'])).toHaveLength(Number(enabled));
  });
});

it('each of those modules, timers and sockets is seen in an app that has it', async () => {
  const jobs = { url: `redis://127.0.0.1:${await freePort()}` };
  const app = boot({ options: { config: { jobs, loadShedding: { enabled: true } } }, paths: [], ownImports: OPTIONAL });
  expect(app.loadedOf(OPTIONAL)).toEqual(OPTIONAL);
  expect(app.loadedOf(['@opentelemetry/api'])).toEqual(['@opentelemetry/api']);
  expect(app.hasLoadedJobs).toBe(true);
  expect(app.hasLoadedShedding).toBe(true);
  expect(app.handles).toEqual(expect.arrayContaining(['Timeout', 'TCPWRAP']));
});
