// Installs the package as users do, outside the checkout, into three small apps; then compiles, boots and uses each.
// `npm run test:install -- nest12-esm` tries one app. The git URL installs the last commit.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const FIXTURES = 'test/install/fixtures';
const apps = process.argv.length > 2 ? process.argv.slice(2) : ['nest11-cjs', 'nest12-esm', 'nest11-bare'];
const scratch = mkdtempSync(join(tmpdir(), 'resilience-install-'));

// Under `npm run`, these would lend the checkout's settings and programs to the apps.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_prefix|loglevel))/.test(name)),
);

function run(cwd, command, ...args) {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, encoding: 'utf8', timeout: 900_000 });
  assert.equal(status, 0, `${command} ${args.join(' ')} failed in ${cwd}:\n${stdout}${stderr}`);
  return { stdout, stderr };
}

function install(folder, ...packages) {
  const { stderr } = run(folder, 'npm', 'install', '--no-audit', '--no-fund', ...packages);
  assert.doesNotMatch(stderr, /ERESOLVE/, 'npm overrode a peer range');
}

function tryApp(app, folder) {
  const installed = Object.keys(JSON.parse(readFileSync(join(folder, 'package-lock.json'), 'utf8')).packages);
  const copies = (name) => installed.filter((path) => path.endsWith(`node_modules/${name}`)).length;
  assert.deepEqual([copies('@nestjs/core'), copies('@nestjs/common')], [1, 1], 'one copy of Nest');
  if (app === 'nest11-bare') assert.equal(copies('bullmq') + copies('pg') + copies('@electric-sql/pglite'), 0);
  run(folder, 'npx', '--no', 'tsc');
  run(folder, process.execPath, 'dist/main.js');
  run(folder, 'npm', 'test');
  assert.match(run(folder, 'npx', '--no', 'nestjs-resilience-starter', 'check').stdout, /rates/);
}

try {
  const [{ filename }] = JSON.parse(run('.', 'npm', 'pack', '--json', '--pack-destination', scratch).stdout);
  const tarball = join(scratch, filename);
  run('.', 'npx', '--no', '--', 'publint', '--strict', tarball);
  run('.', 'npx', '--no', '--', 'attw', tarball, '--exclude-entrypoints', 'application.schema.json');
  console.log('ok: publint and attw');

  const sources = { 'npm pack': tarball, 'a git URL': `git+${pathToFileURL(resolve('.')).href}` };
  for (const app of apps) {
    const folder = join(scratch, app);
    cpSync(join(FIXTURES, app), folder, { recursive: true });
    cpSync(join(FIXTURES, 'src'), join(folder, 'src'), { recursive: true });
    cpSync(join(FIXTURES, 'application.yaml'), join(folder, 'application.yaml'));
    if (app.startsWith('nest11')) cpSync(join(FIXTURES, 'app.spec.ts'), join(folder, 'src/app.spec.ts'));
    install(folder);
    for (const [source, specifier] of Object.entries(sources)) {
      install(folder, specifier);
      tryApp(app, folder);
      run(folder, 'npm', 'uninstall', '--no-audit', '--no-fund', 'nestjs-resilience-starter');
      console.log(`ok: ${app}, from ${source}`);
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
