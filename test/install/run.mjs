// Installs the package as users do, outside the checkout, into small apps; then compiles, boots and uses each.
// With no options it tries every app, with each package manager, from each source. The git URL gives the last commit.
//
//   npm run test:install -- --app nest10-lowest --with npm --from pack
import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import semver from 'semver';
import { closeServers, freePort, startPostgres, startRedis } from '../support/servers.mjs';
import { PACKAGE_MANAGERS } from './package-managers.mjs';
import { run } from './run-command.mjs';

const LIBRARY = 'nestjs-resilience-starter';
const FIXTURES = 'test/install/fixtures';

/** `adds` are installed after the library, as the manual says. `without` must not have come along with it. */
const APPS = {
  'nest10-lowest': {},
  'nest10-old-packages': {},
  'nest11-bare': { without: ['bullmq', 'pg', 'ioredis', '@electric-sql/pglite', '@nestjs/terminus'] },
  'nest11-cjs': {},
  'nest11-own-bullmq': { adds: ['resilience-bullmq@npm:bullmq@6.9', 'resilience-pglite@npm:@electric-sql/pglite@0.6'] },
  'nest12-esm': {},
};
const CHOICES = { app: Object.keys(APPS), with: Object.keys(PACKAGE_MANAGERS), from: ['pack', 'git'] };

function readChoices() {
  const options = Object.entries(CHOICES).map(([name, all]) => [
    name,
    { type: 'string', multiple: true, default: all },
  ]);
  const { values } = parseArgs({ options: Object.fromEntries(options) });
  for (const [name, all] of Object.entries(CHOICES)) {
    const unknown = values[name].find((value) => !all.includes(value));
    if (unknown) throw new Error(`--${name} ${unknown} is not one of: ${all.join(', ')}`);
  }
  return values;
}

const readManifest = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

function copyApp(app, folder) {
  cpSync(join(FIXTURES, 'shared'), folder, { recursive: true });
  cpSync(join(FIXTURES, app), folder, { recursive: true });
}

function ownVersions(folder) {
  const names = Object.keys(readManifest(folder).dependencies);
  return Object.fromEntries(names.map((name) => [name, readManifest(join(folder, 'node_modules', name)).version]));
}

/** The folder that code in `importer` gets the package from, or undefined. */
function findPackage(importer, name) {
  const candidates = createRequire(join(importer, 'index.js')).resolve.paths(name);
  const folder = candidates.map((modules) => join(modules, name)).find(existsSync);
  return folder && realpathSync(folder);
}

async function install(app, folder, add, source) {
  const { adds = [], without = [] } = APPS[app];
  await add(folder, []);
  const before = ownVersions(folder);
  await add(folder, [source]);
  if (adds.length > 0) await add(folder, adds);

  for (const added of adds) {
    const [, name, asked] = /^([\w-]+)@.*@([\d.]+)$/.exec(added);
    const saved = readManifest(folder).dependencies[name].split('@').at(-1);
    assert.ok(semver.subset(saved, asked), `${name} was saved as ${saved}, so an update could leave ${asked}`);
  }

  const after = ownVersions(folder);
  for (const [name, version] of Object.entries(before)) assert.equal(after[name], version, `${name} was changed`);

  const library = findPackage(folder, LIBRARY);
  for (const name of ['@nestjs/core', '@nestjs/common', 'rxjs']) {
    assert.equal(findPackage(library, name), findPackage(folder, name), `the library has its own ${name}`);
  }
  for (const name of without) assert.equal(findPackage(library, name), undefined, `${name} was installed`);
}

async function use(folder) {
  await run(folder, 'node_modules/.bin/tsc');
  await run(folder, process.execPath, 'dist/main.js');
  await run(folder, 'npm', 'run', '--if-present', 'test');
  const { stdout } = await run(folder, `node_modules/.bin/${LIBRARY}`, 'check');
  assert.match(stdout, /rates/);
}

/** Packs a copy of the checkout, since packing builds anew, and other checks may be reading this one's build. */
async function pack(scratch) {
  const copy = join(scratch, 'checkout');
  const isSource = (name) => !name.startsWith('.') && !['node_modules', 'dist', 'coverage', 'reports'].includes(name);
  for (const name of readdirSync('.').filter(isSource)) cpSync(name, join(copy, name), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));

  const { stdout } = await run(copy, 'npm', 'pack', '--json', '--pack-destination', scratch);
  const tarball = join(scratch, JSON.parse(stdout)[0].filename);
  await run('.', 'node_modules/.bin/publint', '--strict', tarball);
  await run('.', 'node_modules/.bin/attw', tarball, '--exclude-entrypoints', 'application.schema.json');
  console.log('ok: publint and attw');
  return tarball;
}

async function gitUrl() {
  const { stdout: commit } = await run('.', 'git', 'rev-parse', 'HEAD');
  return `git+${pathToFileURL(resolve('.')).href}#${commit.trim()}`;
}

async function tryApp(app, folder, add, source) {
  const servers = await Promise.all([startPostgres(), startRedis()]);
  [process.env.POSTGRES_URL, process.env.REDIS_URL] = servers.map(({ url }) => url);
  process.env.FREE_PORT = String(await freePort());
  try {
    copyApp(app, folder);
    await install(app, folder, add, source);
    await use(folder);
  } finally {
    await closeServers();
    rmSync(folder, { recursive: true, force: true });
  }
}

const chosen = readChoices();
const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'resilience-install-')));
try {
  const sources = {};
  for (const source of chosen.from) sources[source] = await (source === 'git' ? gitUrl() : pack(scratch));
  for (const manager of chosen.with) {
    const add = await PACKAGE_MANAGERS[manager](scratch);
    for (const source of chosen.from) {
      for (const app of chosen.app) {
        const title = `${app}, with ${manager}, from ${source}`;
        try {
          await tryApp(app, join(scratch, app), add, sources[source]);
          console.log(`ok: ${title}`);
        } catch (error) {
          console.error(`FAILED: ${title}\n${error.message}`);
          process.exitCode = 1;
        }
      }
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
