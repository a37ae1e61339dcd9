import { describe, expect, it } from '@jest/globals';
import { Ajv } from 'ajv';
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parse, parseAllDocuments } from 'yaml';
import { inEmptyFolder, sample, writeFiles } from './support/config-files.js';

inEmptyFolder();

const inRepository = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const run = (script: string, ...args: string[]) =>
  spawnSync(process.execPath, [inRepository(script), ...args], { encoding: 'utf8', cwd: process.cwd(), env: {} });

it("the package's command tells a good file from a bad one by its exit code", () => {
  const [command] = Object.values<string>(JSON.parse(readFileSync(inRepository('package.json'), 'utf8')).bin);
  writeFiles({ 'application.yaml': sample('bank'), 'bad.yaml': sample('mistakes') });
  expect(run(command!, 'check')).toMatchObject({ status: 0, stdout: expect.stringContaining('application.yaml:6') });
  expect(run(command!, 'check', 'bad.yaml')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('bad.yaml:4'),
  });
});

it('check --app reads the built clinic', () => {
  const args = ['check', '--app', inRepository('apps/clinic/dist/app.module.js'), '--strict', '--json'];
  const env = { SMS_BASE_URL: 'http://127.0.0.1:1' };

  const { status, stdout } = spawnSync(process.execPath, [inRepository('dist/esm/cli/main.js'), ...args], {
    env,
    cwd: process.cwd(),
  });

  expect(JSON.parse(String(stdout))).toMatchObject({
    problems: [],
    service: 'clinic',
    methods: expect.arrayContaining([expect.objectContaining({ name: 'SmsClient.send' })]),
  });
  expect(status).toBe(0);
});

it('check --app keeps its JSON clean and exits, whatever a CommonJS app does as it loads', () => {
  writeFiles({
    'app.cjs': `
      console.log('Loading');
      setInterval(() => {}, 1000);
      const { Module } = require(${JSON.stringify(inRepository('node_modules/@nestjs/common/index.js'))});
      const { ResilienceModule } = require(${JSON.stringify(inRepository('dist/esm/index.js'))});
      class AppModule {}
      Module({ imports: [ResilienceModule.forRoot({ config: { serviceName: 'cards' } })] })(AppModule);
      module.exports = { AppModule };`,
  });

  const { status, stdout } = run('dist/esm/cli/main.js', 'check', '--app', 'app.cjs', '--json');

  expect([status, JSON.parse(stdout).service]).toEqual([0, 'cards']);
});

it('the generator notices a stale reference', () => {
  mkdirSync('docs');
  expect(run('scripts/generate-settings.mjs').status).toBe(0);
  expect(run('scripts/generate-settings.mjs', '--check').status).toBe(0);
  appendFileSync('docs/settings.md', 'edited');
  expect(run('scripts/generate-settings.mjs', '--check')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('docs/settings.md is stale'),
  });
});

describe('an editor with the JSON Schema', () => {
  const schema = JSON.parse(readFileSync(inRepository('application.schema.json'), 'utf8'));
  const accepts = new Ajv({ allowUnionTypes: true, allowMatchingProperties: true }).compile(schema);

  it.each(['bank', 'bank-respelled', 'profiles'])('flags nothing in %s', (name) => {
    const documents = parseAllDocuments(sample(name), { merge: true });
    expect(documents.filter((document) => !accepts(document.toJS()))).toEqual([]);
  });

  it.each([
    ['retry: { delay: "${WAIT}", jitter: 20%, max-delay: PT5S, idempotent: "False" }', true],
    ['circuit-breaker: { sliding-window-type: count-based, instances: { A.b: { state: auto }, c: } }', true],
    ['metrics: { path: false }', true],
    ['management: { port: false }', true],
    ['management: { port: true }', false],
    ['retry: { max-atempts: 3 }', false],
    ['retry: { delay: 2 fortnights }', false],
    ['circuit-breaker: { instances: { A.b: { state: ajar } } }', false],
    ['routes: [{ mach: GET /a }]', false],
  ])('accepts %s: %s', (yaml, isValid) => {
    expect(accepts({ resilience: parse(yaml) })).toBe(isValid);
  });
});
