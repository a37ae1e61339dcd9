import { execFileSync } from 'node:child_process';
import { describe, expect, it, jest } from '@jest/globals';
import { freePort, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const PATHS = ['/health/live', '/health/ready', '/metrics'];
const OPTIONAL = [
  'bullmq',
  'ioredis',
  'pg',
  'mysql2',
  'typeorm',
  'knex',
  'undici',
  'yaml',
  'croner',
  '@electric-sql/pglite',
  '@nestjs/terminus',
];

/** Of a feature that is off, an app loads the wiring, and these: what the package exports, and what decides on the rest. */
const OPT_IN_FEATURES = {
  cli: [],
  http: ['http-client'],
  idempotency: ['idempotent.decorator'],
  jobs: ['api/'],
  'load-shedding': [],
  propagation: [],
  reload: [],
  'shared-limits': [],
  testing: [],
  tracing: [],
  transports: ['policy-reply'],
  warmup: ['warmup.registry'],
};

function optInModulesAmong(modules: string[]): string[] {
  return Object.entries(OPT_IN_FEATURES).flatMap(([feature, always]) => {
    const allowed = [`${feature}.feature`, ...always].map((start) => `${feature}/${start}`);
    return modules.filter((name) => name.startsWith(`${feature}/`) && !allowed.some((start) => name.startsWith(start)));
  });
}

function boot(given) {
  const command = ['test/nest/fixtures/empty-app.mjs', JSON.stringify({ paths: PATHS, ...given })];
  const output = execFileSync(process.execPath, command, { encoding: 'utf8', timeout: LONG_WAIT_MS });
  const { files, handles, statuses } = JSON.parse(output);
  const hasLoaded = (folder: string) => files.some((file) => file.includes(folder));
  return {
    handles,
    statuses,
    ours: files.flatMap((file) => /\/dist\/esm\/(.*)\.js$/.exec(file.includes('node_modules') ? '' : file)?.[1] ?? []),
    loadedOf: (packages: string[]) => packages.filter((name) => hasLoaded(`node_modules/${name}/`)),
  };
}

describe('an app with one @Retryable and no config', () => {
  it('serves probes and metrics with no optional module, and makes no timer or socket', () => {
    const app = boot({});
    expect(app.statuses).toEqual([200, 200, 200]);
    expect(app.loadedOf([...OPTIONAL, 'prom-client'])).toEqual(['prom-client']);
    expect(optInModulesAmong(app.ours)).toEqual([]);
    expect(app.ours.length).toBeLessThan(185);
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
  const features = optInModulesAmong(app.ours).map((name) => name.split('/')[0]);
  expect(features).toEqual(expect.arrayContaining(['jobs', 'load-shedding']));
  expect(app.handles).toEqual(expect.arrayContaining(['Timeout', 'TCPWRAP']));
});
