import { describe, expect, it } from '@jest/globals';
import { inspect } from 'node:util';
import { inEmptyFolder, load, mistakesIn, mistakesOf } from '../../../../test/support/config-files.js';
import { loadConfig } from './load-config.js';

inEmptyFolder();

const lines = (count: number, line: (n: number) => string) =>
  Array.from({ length: count }, (_, n) => `${line(n)}\n`).join('');

describe('the message names the cause', () => {
  it.each([
    [
      'resilience.retry: { max-attempts: 3, max-retries: 3 }',
      /max-retries and .*max-attempts \(application.yaml:1\) disagree/,
    ],
    ['resilience:\n  retry: { delay: 1 }\n  retry: { delay: 2 }', /:3 .*\(application.yaml:2\) disagree/],
    ['resilience.routes: []\nresilience.routes: [{ match: GET /, retry: a }]', /disagree/],
    ['resilience.circuit-braker: { state: auto }', /Did you mean circuit-breaker\?/],
    ['resilience.max-attempts: 3', /indented under retry\?/],
    ['resilience.shutdown.timeout: 3', /Choose from delay, grace\./],
    ['resilience.retry.sms.delay: 3', /put it under instances/],
    ['resilience.retry.instances.Sms.send.dealy: 3', /instances.Sms.send.dealy .* Did you mean delay\?/],
    ['resilience.retry.delay.ms: 3', /takes a value/],
    ['resilience.retry.delay: { ms: 3 }', /must be a duration/],
    ['resilience.retry.delay: [3]', /must be a duration/],
    ['resilience.retry.delay:', /has no value. Give it one, or remove the key/],
    ['resilience.retry.includes:', /has no value/],
    ['resilience.retry.delay: ${A', /no closing }/],
    ['resilience.retry.multiplier: 1,5', /must be a number, 1 or more, not "1,5"/],
    ['resilience.retry: false', /must be a section.*"enabled: false"/],
    ['resilience.retry: { delay:3 }', /a colon and a space/],
    ['resilience: [retry]', /resilience must be a section/],
    ['resilience.routes: { match: GET /a }', /must be a list/],
    ['resilience.routes:\n- { match: GET /a, retry: a }\n- retry: a', /:3 resilience.routes\[1\].match is required/],
    ['resilience.routes: [{ match: /a, retry: a }]', /a method and a path/],
    ['resilience.routes: [{ match: GET /a }]', /protects nothing/],
    ['resilience.routes: [{ match: POST /a, retry: a }]', /only GET and HEAD/],
    ['resilience.jobs: { url: embedded, workr: { enabled: false } }', /Did you mean worker\?/],
    ['resilience.retry.includes: [A, ~]', /has an entry, which would never match/],
    ['resilience.health.path: health', /begins with \/, or false/],
    ['resilience.jobs.url: ${DATABASE_URL:}', /jobs.url must be .*, not empty/],
    ['resilience.jobs.url: mysql://db/a', /jobs.url must be/],
    ['resilience.jobs: {}', /jobs.*url/],
    ['resilience:\n  retry: { delay: ${A:1} }', /:2 is not valid YAML.* quote a placeholder/],
    ['resilience:\n\tretry: {}', /:2 .* tab/],
    ['resilience:\n\u00A0\u00A0retry: {}', /:2 .*no-break/],
    ['resilience:\n  retry:\n    delay:\u00A01\n    jitter: 1', /:3 .*no-break/],
    ['resilience:\n  retry:\n    delay: 1\n   jitter: 1', /:4 .*indentation/],
    ['```yaml\nresilience: {}\n```', /:1 .*code fence/],
    ['a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> main', /:2 .*merge conflict/],
    ['resilience.retry.delay: {{ .Values.delay }}', /template/],
    ['resilience.retry.delay=1', /must hold keys and their values/],
    ['resilience.retry: { <<: 3 }', /must merge a section/],
    ['resilience.retry: *missing', /alias with no anchor/],
    ['spring.config.activate.on-profile: (a | b) & c', /no parentheses/],
    ['resilience.http.sms.base-url: http://sms.example', /put it under instances: instances.sms\./],
    ['spring.config.activate.on-profile: !prod', /must name profiles/],
  ])('%j', (yaml, message) => {
    expect(mistakesIn(yaml)).toEqual([expect.stringMatching(message)]);
  });

  it('a file saved as UTF-16', () => {
    expect(mistakesIn(Buffer.from('\uFEFFresilience: {}', 'utf16le'))).toEqual([
      expect.stringContaining('Save it as UTF-8'),
    ]);
  });

  it("a mistake in forRoot's config", () => {
    expect(mistakesOf(() => loadConfig({ env: {}, config: { retry: { delay: (() => 1) as never } } }))).toEqual([
      expect.stringMatching(/^forRoot\(\{ config \}\) resilience.retry.delay must be a duration/),
    ]);
  });

  it('each mistake is one line', () => {
    expect(() => load('resilience.retry.instances: { "a\\nb": { delay: x } }')).toThrow(/^.*\n.*$/);
  });
});

it('nothing outside resilience is judged', () => {
  const { warnings } = load('a: ${UNSET}\nb: ${b}\nc: ${open\nd: 1\nd: 2\ne: !Ref x\nconstructor: 1\nretry: 3');
  expect(warnings).toEqual([]);
});

describe('a secret is never echoed', () => {
  it.each([
    'resilience.jobs.url: postgress://app:hunter2@db/jobs',
    'resilience.jobs.url: app:hunter2',
    'resilience.jobs: postgres://app:hunter2@db/jobs',
    'resilience.jobs.uri: postgres://app:hunter2@db/jobs',
    'resilience.jobs.url: postgres://app:hunter2@a/jobs\nresilience.jobs.url: postgres://app:hunter2@b/jobs',
    'resilience.retry.delay: postgres://app:a/b@hunter2@db/jobs',
    'resilience.retry.delay: postgres://app:hunter2?x@db/jobs',
    'resilience.retry.delay: https://sms/send?key=hunter2',
    'resilience.retry.delay: host=db password=hunter2',
    'resilience.retry.delay: ${DB_PASSWORD}',
    'resilience.retry.delay: ${API_KEY:hunter2}',
    'a: ${db.secret}\ndb.secret: hunter2\nresilience.retry.delay: ${a}',
    'resilience.jobs.dashboard.pasword: hunter2',
    'resilience.jobs.dashboard.password: [hunter2]',
    'resilience.jobs.dashboard.password: a${hunter2}b',
    'resilience.jobs.dashboard: { password:hunter2 }',
    'resilience.jobs.dashboard: { password: a,hunter2 }',
    'password: @hunter2',
    'password: *hunter2',
    'password: |hunter2',
    'password: "\\hunter2',
    'password: hunter2: x',
    'password: !hunter2!x y',
  ])('%j', (yaml) => {
    let thrown: unknown;
    try {
      load(yaml, { DB_PASSWORD: 'hunter2' });
    } catch (error) {
      thrown = error;
    }
    expect(thrown).toHaveProperty('name', 'ResilienceConfigError');
    expect(inspect(thrown, { depth: null })).not.toContain('hunter2');
  });
});

describe('what would exhaust the process is refused', () => {
  const use = 'resilience.service-name: ${a12}';

  it.each([
    ['a file over 1 MB', `#${' '.repeat(1024 * 1024)}`, 'at most 1 MB'],
    [
      'an alias bomb',
      `a0: &a0 [x]\n${lines(12, (n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`)}`,
      'aliases that expand',
    ],
    ['an alias inside its anchor', 'a: &a { b: *a }', 'contains itself'],
    ['a megabyte of brackets', `a: ${'['.repeat(1e6)}`, 'nested too deeply'],
    ['a megabyte of closing brackets', ']'.repeat(1e6), 'not valid YAML'],
    ['a placeholder cycle', `a12: \${b}\nb: \${a12:1}\n${use}`, 'a12 -> b -> a12'],
    [
      'a placeholder bomb',
      `a0: x\n${lines(12, (n) => `a${n + 1}: ${`\${a${n}}`.repeat(9)}`)}${use}`,
      'expand to more than',
    ],
    [
      'placeholders nested without end',
      `resilience.service-name: ${'${a:'.repeat(9999)}${'}'.repeat(9999)}`,
      'nested more than',
    ],
  ])('%s', (_, yaml, message) => {
    expect(mistakesIn(yaml)).toEqual([expect.stringContaining(message)]);
  });

  it('but thousands of instances may share one anchor', () => {
    const yaml = `a: &a { delay: 1, jitter: 2 }\nresilience.retry.instances:\n${lines(2000, (n) => `  i${n}: { <<: *a }`)}`;
    expect(Object.values(load(yaml).settings.retry.instances)).toEqual(Array(2000).fill({ delay: 1, jitter: 2 }));
  });

  it.each(['__proto__: { a: 1 }', 'app.__proto__.a: 1', 'resilience.retry.instances: { __proto__: { delay: 1 } }'])(
    '%s',
    (yaml) => {
      expect(mistakesIn(yaml)).toEqual([expect.stringContaining('application.yaml:1 has the key __proto__')]);
    },
  );

  it('a config object that holds __proto__, or itself', () => {
    const config: Record<string, unknown> = {};
    config.retry = config;
    expect(() => loadConfig({ config })).toThrow('contains itself');
    expect(() => loadConfig({ config: JSON.parse('{ "__proto__": { "a": 1 } }') })).toThrow('__proto__');
  });
});
