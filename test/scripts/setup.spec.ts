import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';

const OUTPUTS = ['dist/esm/index.js', 'apps/clinic/dist/main.js', 'apps/sms-provider/dist/main.js'];
const INPUTS = [
  'libs/resilience/src/index.ts',
  'libs/resilience/tsconfig.lib.json',
  'apps/clinic/src/main.ts',
  'apps/sms-provider/src/main.ts',
  'tsconfig.json',
  'nest-cli.json',
];
const BUILD = `
  import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
  import { dirname } from 'node:path';
  appendFileSync('builds', '.');
  for (const file of ${JSON.stringify(OUTPUTS)}) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, '');
  }`;

describe('the setup that precedes each npm script', () => {
  const checkout = mkdtempSync(join(tmpdir(), 'resilience-setup-'));
  const builds = () => readFileSync(join(checkout, 'builds'), 'utf8').length;

  function write(file: string, text: string) {
    mkdirSync(dirname(join(checkout, file)), { recursive: true });
    writeFileSync(join(checkout, file), text);
  }

  function setupBuilds() {
    const before = builds();
    execFileSync(process.execPath, [resolve('scripts/setup.mjs')], { cwd: checkout, stdio: 'pipe' });
    return builds() > before;
  }

  beforeAll(() => {
    for (const file of [...INPUTS, 'builds', 'node_modules/.installed']) write(file, '');
    write('package.json', '{}');
    write('package-lock.json', '{ "lockfileVersion": 3, "packages": {} }');
    write('scripts/build.mjs', BUILD);
    setupBuilds();
  });
  afterAll(() => rmSync(checkout, { recursive: true }));

  it('builds nothing when only a spec has changed', () => {
    write('libs/resilience/src/index.spec.ts', '// changed');
    expect([builds(), setupBuilds()]).toEqual([1, false]);
  });

  it.each(['dist', 'dist/esm/index.js', 'apps/sms-provider/dist'])('builds again when %s was deleted', (output) => {
    rmSync(join(checkout, output), { recursive: true });
    expect(setupBuilds()).toBe(true);
  });

  it.each(['libs/resilience/src/index.ts', 'libs/resilience/tsconfig.lib.json'])(
    'builds again when %s has changed',
    (input) => {
      write(input, '// changed');
      expect(setupBuilds()).toBe(true);
    },
  );
});
