import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { REQUIREMENTS } from '../../libs/resilience/src/packages/optional-packages.js';
import { afterTest } from '../support/cleanup.js';
import { freePort } from '../support/servers.mjs';

const readJson = (file: string) => JSON.parse(readFileSync(file, 'utf8'));
const manifest = readJson('package.json');
const ALWAYS = [...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }), '@nestjs/platform-express'];

const APP_MODULE = `
  import { Module } from '@nestjs/common';
  import { ResilienceModule } from 'nestjs-resilience-starter';

  export class AppModule {}
  Module({ imports: [ResilienceModule.forRoot()] })(AppModule);`;

const MAIN = `
  import { Module } from '@nestjs/common';
  import { NestFactory } from '@nestjs/core';
  import { ResilienceModule } from 'nestjs-resilience-starter';

  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ config: { jobs: JSON.parse(process.argv[2]) } })] })(AppModule);
  try {
    const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
    await app.init();
    console.log('started');
  } catch (error) {
    console.log(error.message);
  }
  process.exit();`;

/**
 * An app that has the built library and only these packages.
 * A package is a name in this checkout, or `[name, version]` for an empty one that only claims the version.
 */
function appWith(packages: Record<string, string | [string, string]>) {
  const app = mkdtempSync(join(tmpdir(), 'resilience-packages-'));
  afterTest(() => rmSync(app, { recursive: true }));
  const library = join(app, 'node_modules', manifest.name);
  cpSync('dist/esm', join(library, 'dist/esm'), { recursive: true, filter: (file) => !file.endsWith('.d.ts') });
  cpSync('package.json', join(library, 'package.json'));

  for (const [installedAs, source] of [...ALWAYS.map((name) => [name, name] as const), ...Object.entries(packages)]) {
    const folder = join(app, 'node_modules', installedAs);
    mkdirSync(dirname(folder), { recursive: true });
    if (typeof source === 'string') symlinkSync(resolve('node_modules', source), folder);
    else writeEmptyPackage(folder, ...source);
  }
  return app;
}

/** Gives the error of the start, or "started". */
async function startWith(packages, jobs: object) {
  const app = appWith(packages);
  writeFileSync(join(app, 'main.mjs'), MAIN);
  const { stdout } = await promisify(execFile)(process.execPath, ['main.mjs', JSON.stringify(jobs)], { cwd: app });
  return stdout.trim();
}

function writeEmptyPackage(folder: string, name: string, version: string) {
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version }));
  writeFileSync(join(folder, 'index.js'), 'throw new Error("A package of a wrong version was loaded.");');
}

const closedPort = await freePort();
const POSTGRES = { url: `postgres://127.0.0.1:${closedPort}/app` };
const REDIS = { url: `redis://127.0.0.1:${closedPort}` };

describe('an app that turns jobs on', () => {
  it.each([
    ['PostgreSQL', {}, POSTGRES, 'bullmq@6.9 pg@8'],
    ['Redis', { bullmq: 'bullmq' }, REDIS, 'ioredis@5'],
    ['the embedded store', {}, { url: 'embedded' }, 'bullmq@6.9 @electric-sql/pglite@0.6'],
  ])('is given the command that installs what %s lacks', async (_feature, packages, jobs, missing) => {
    const [problem, command] = (await startWith(packages, jobs)).split('. Run: ');
    expect(problem).toMatch(/^resilience\.jobs.* is not installed$/);
    expect(command).toBe(`npm install ${missing}`);
  });

  it('is told of each package that is too old or too new, and of the alias', async () => {
    expect(await startWith({ bullmq: ['bullmq', '6.10.0'], pg: ['pg', '8.2.2'] }, POSTGRES)).toBe(
      'resilience.jobs cannot start: bullmq is 6.10.0, and must be at least 6.9.0 and below 6.10.0; ' +
        'pg is 8.2.2, and must be at least 8.3.0 and below 9.0.0. Run: npm install bullmq@6.9 pg@8\n' +
        "To keep bullmq 6.10.0 for the app's own use, install resilience-bullmq@npm:bullmq@6.9 instead of bullmq@6.9.",
    );
  });

  it("takes BullMQ from the alias, and never loads the app's own", async () => {
    const packages = { bullmq: ['bullmq', '5.58.0'] as [string, string], 'resilience-bullmq': 'bullmq', pg: 'pg' };
    expect(await startWith(packages, POSTGRES)).toBe('started');
  });

  it('is told to mend the alias when that has a wrong version', async () => {
    const error = await startWith({ bullmq: 'bullmq', 'resilience-bullmq': ['bullmq', '6.8.0'], pg: 'pg' }, POSTGRES);
    expect(error).toMatch(/resilience-bullmq is 6.8.0.* Run: npm install resilience-bullmq@npm:bullmq@6.9$/);
  });
});

describe('check', () => {
  async function warningsFor(yaml: string, ...args: string[]) {
    const app = appWith({ bullmq: ['bullmq', '6.10.0'], ioredis: ['ioredis', '4.28.5'], pg: 'pg' });
    writeFileSync(join(app, 'application.yaml'), yaml);
    writeFileSync(join(app, 'app.mjs'), APP_MODULE);
    const command = [join('node_modules', manifest.name, 'dist/esm/cli/main.js'), 'check', '--json', ...args];
    const { stdout } = await promisify(execFile)(process.execPath, command, { cwd: app });
    return JSON.parse(stdout).warnings;
  }

  it('warns of a package outside the tested range, but not of one whose feature is off', async () => {
    expect(await warningsFor(`resilience.jobs.url: ${POSTGRES.url}`)).toEqual([
      'bullmq is 6.10.0, and must be at least 6.9.0 and below 6.10.0. The app will not start. Run: npm install bullmq@6.9',
    ]);
    expect(await warningsFor('resilience.retry.max-retries: 2')).toEqual([]);
  });

  it('with --app warns of one that is missing too', async () => {
    const yaml = 'resilience.tracing.enabled: true';
    expect(await warningsFor(yaml, '--app', 'app.mjs')).toEqual([expect.stringContaining('api is not installed')]);
    expect(await warningsFor(yaml)).toEqual([]);
  });
});

describe('the versions that we state', () => {
  const lowestApp = readJson('test/install/fixtures/nest10-lowest/package.json').dependencies;
  const lowest = [
    ...Object.entries(REQUIREMENTS).map(([name, requirement]) => [name, requirement.lowest]),
    ...Object.entries<string>(manifest.peerDependencies)
      .filter(([name]) => !(name in REQUIREMENTS))
      .map(([name, range]) => [name, /[\d.]+/.exec(range)![0]]),
  ];

  it.each(lowest)('start at the %s that the install test runs and the manual names, %s', (name, version) => {
    expect(lowestApp[name]).toBe(version);
    const row = readFileSync('docs/install.md', 'utf8')
      .split('\n')
      .find((line) => line.startsWith('|') && line.includes(`\`${name}\``));
    expect(row).toContain(version);
  });

  it('bind no app to a package that it may not use, and yet let pnpm hand each one to the library', () => {
    const optional = Object.keys(manifest.peerDependenciesMeta);
    const needed = Object.entries(REQUIREMENTS).flatMap(([name, { alias }]) => (alias ? [name, alias] : [name]));
    // prom-client is a plain peer, since metrics are on by default and npm must install it.
    expect([...optional, 'prom-client']).toEqual(expect.arrayContaining(needed));
    expect(optional.filter((name) => name in manifest.peerDependencies)).toEqual([]);
  });
});
