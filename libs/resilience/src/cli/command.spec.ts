import { expect, it } from '@jest/globals';
import { inEmptyFolder, sample, writeFiles } from '../../../../test/support/config-files.js';
import { runCommand } from './command.js';

inEmptyFolder();

async function check(yaml: string, args: string[] = [], env = {}) {
  writeFiles({ 'application.yaml': yaml });
  const { exitCode, stdout = '', stderr = '' } = await runCommand(['check', ...args], env);
  return { exitCode, stdout, stderr, lines: stdout.replaceAll(/ +/g, ' ').split('\n') };
}

it('prints each setting with the line, variable or default that it came from', async () => {
  const yaml = `resilience:
  retry: { max-attempts: 3, delay: "\${WAIT}", max-delay: 1001, includes: [A, B] }
  routes:
    - { match: GET /a, retry: a }`;
  const { exitCode, lines } = await check(yaml, [], {
    WAIT: '1500',
    RESILIENCE_TIME_LIMIT_INSTANCES_SMS_DURATION: '2s',
  });
  expect(exitCode).toBe(0);
  expect(lines).toEqual(
    expect.arrayContaining([
      'resilience.retry.max-retries = 2 # application.yaml:2, as max-attempts',
      'resilience.retry.delay = 1500 # application.yaml:2, from WAIT',
      'resilience.retry.max-delay = 1001 # application.yaml:2',
      'resilience.retry.includes = A,B # application.yaml:2',
      'resilience.routes[0].match = GET /a # application.yaml:4',
      'resilience.time-limit.instances.sms.duration = 2000 # RESILIENCE_TIME_LIMIT_INSTANCES_SMS_DURATION',
      'resilience.shutdown.grace = 20000 # default',
    ]),
  );
});

it('--profile replaces the environment, and warnings do not fail the check', async () => {
  const { exitCode, lines, stderr } = await check(sample('profiles'), ['--profile', 'prod'], {
    RESILIENCE_PROFILES: 'dev',
  });
  expect(exitCode).toBe(0);
  expect(lines).toContain('resilience.circuit-breaker.failure-rate-threshold = 25 # application.yaml:21');
  expect(stderr).toMatch(/^Warning: application.yaml:18 resilience4j/);
});

it.each([[[]], [['--json']]])('masks secrets, and only them %j', async (args) => {
  const yaml = `resilience:
  service-name: "@bank/cards"
  warmup.query: SELECT @@version
  http.instances:
    a.base-url: https://sms.example/v1?key=hunter2
    b.base-url: https://hooks.example/\${HOOK_TOKEN}
  jobs: { url: "\${DATABASE_URL}", dashboard: { username: ops, password: hunter2 } }`;
  const { stdout } = await check(yaml, args, { DATABASE_URL: 'postgres://app:hunter2@db/jobs', HOOK_TOKEN: 'hunter2' });
  expect(stdout).not.toContain('hunter2');
  for (const shown of ['postgres://***@db/jobs', 'https://sms.example/v1?***', '@bank/cards', 'SELECT @@version']) {
    expect(stdout).toContain(shown);
  }
});

it('--json gives values as the app gets them', async () => {
  const report = JSON.parse(
    (await check('resilience.concurrency-limit: { max-wait: 2s, max-queue: .inf }', ['--json'])).stdout,
  );
  expect(report).toMatchObject({ valid: true, files: ['application.yaml'], warnings: [] });
  expect(report.settings).toContainEqual({
    key: 'resilience.concurrency-limit.max-wait',
    value: 2000,
    placeholders: [],
    source: 'application.yaml:1',
  });
  expect(report.settings).toContainEqual(expect.objectContaining({ value: 'Infinity' }));
});

it('exits with 1 and lists every mistake', async () => {
  expect(await check(sample('mistakes'))).toMatchObject({
    exitCode: 1,
    stdout: '',
    stderr: expect.stringContaining('6 mistakes'),
  });
  const { exitCode, stdout } = await check(sample('mistakes'), ['--json']);
  expect(exitCode).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ valid: false, problems: Array(6).fill({ source: expect.any(String) }) });
});

it('does not pass in a folder with no file, and warns of a file that sets nothing', async () => {
  expect(await runCommand(['check'], {})).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('Name the file'),
  });
  expect(await check('resilence.retry.delay: 1')).toMatchObject({
    exitCode: 0,
    stderr: 'Warning: Nothing is set under resilience.',
  });
});

it.each([
  [[]],
  [['chekc']],
  [['check', 'a', 'b']],
  [['check', '--jsno']],
  [['check', '--profile']],
  [['check', '--sql']],
  [['migrate', '--json']],
])('%j exits with 2 and shows the usage', async (args) => {
  expect(await runCommand(args, {})).toEqual({ exitCode: 2, stderr: expect.stringContaining('Usage:') });
});

it('--help shows the usage', async () => {
  expect(await runCommand(['check', '--help'], {})).toEqual({
    exitCode: 0,
    stdout: expect.stringContaining('--profile'),
  });
});
