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
  expect(await check('app.retry.delay: 1')).toMatchObject({
    exitCode: 0,
    stderr: 'Warning: Nothing is set under resilience.',
  });
});

it.each(['resilence.retry.delay: 1', 'Resiliance: { retry: { delay: 1 } }', 'resiliences: { retry.delay: 1 }'])(
  'a misspelt root key is a mistake: %s',
  async (yaml) => {
    expect(await check(yaml)).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('Did you mean resilience?'),
    });
  },
);

it.each(['residence: { city: Leeds }', 'resilience-old: { retry: { delay: 1 } }'])(
  "an app's own key is none: %s",
  async (yaml) => expect((await check(yaml)).exitCode).toBe(0),
);

it.each([
  ['prod', 0],
  ['dev', 0],
  ['live', 0],
  ['default', 0],
  ['prod,eu', 1],
  ['porduction', 1],
])('--profile %s exits with %d, by whether the files know it', async (profile, exitCode) => {
  writeFiles({ 'application-prod.yaml': 'a: 1' });
  const yaml = 'spring.profiles.group.live: prod\n---\nspring.config.activate.on-profile: "!dev"';

  expect((await check(yaml, ['--profile', profile])).exitCode).toBe(exitCode);
});

it.each([
  ['', 1],
  ['username: ops, access: local', 1],
  ['username: ops, password: secret', 0],
  ['access: local', 0],
])('a dashboard with "%s" exits with %d', async (access, exitCode) => {
  const yaml = `resilience.jobs: { url: embedded, dashboard: { enabled: true, ${access} } }`;

  expect((await check(yaml)).exitCode).toBe(exitCode);
});

it('--strict makes a warning a mistake', async () => {
  const yaml = 'resilience.retry.delay: 1s';

  expect((await check(yaml, ['--strict'])).exitCode).toBe(0);
  expect(await check(yaml, ['--strict'], { RESILIENCE_RETYR_DELAY: '2s' })).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/a mistake:\n.*RESILIENCE_RETYR_DELAY/),
  });
});

it("finds mistakes of every kind in one pass, and each of a list's", async () => {
  const yaml = `resilence.retry.delay: 1
resilience:
  retry: { includes: [a.B, Fine, c.D], excludes: ['\${ONE}', '\${TWO}'] }
  load-shedding.exempt: first, second
  jobs: { url: embedded, dashboard.enabled: true }`;

  const { problems } = JSON.parse((await check(yaml, ['--profile', 'prod', '--json'])).stdout);

  const causes = ['resilence', 'a.B', 'c.D', 'ONE', 'TWO', 'first', 'second', '--profile prod', 'open to anyone'];
  expect(problems.map(({ source, message }) => `${source} ${message}`)).toEqual(
    causes.map((cause) => expect.stringContaining(cause)),
  );
});

it.each([
  [['migrate', '--strict']],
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
