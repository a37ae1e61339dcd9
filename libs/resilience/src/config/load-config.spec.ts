import { describe, expect, it } from '@jest/globals';
import { pathToFileURL } from 'node:url';
import { inEmptyFolder, load, mistakesIn, mistakesOf, writeFiles } from '../../../../test/support/config-files.js';
import { loadResilienceConfig, type ResilienceConfig } from './index.js';
import { loadConfig } from './load-config.js';
import { isSameName } from './spelling.js';

inEmptyFolder();

const retryOf = (yaml: string, env?: Record<string, string>) => load(yaml, env).settings.retry;
const delay = (ms: number) => `resilience.retry.delay: ${ms}\n`;

describe('with nothing written', () => {
  it('health and metrics are on, warmup and jobs are off, and policies have no settings', () => {
    const policy = { enabled: true, instances: {} };
    const settings = loadResilienceConfig({ env: {} });
    expect(settings).toMatchObject({
      mapErrors: true,
      routes: [],
      http: { connectTimeout: 1000, readTimeout: 2000 },
      warmup: { enabled: false },
      health: { enabled: true, path: '/health' },
      metrics: { enabled: true, path: '/metrics' },
      shutdown: { delay: 0, grace: 20_000 },
    });
    expect([settings.retry, settings.circuitBreaker, settings.rateLimit]).toEqual([policy, policy, policy]);
    expect(settings.jobs).toBeUndefined();
  });

  it('two loads share nothing', () => {
    const first = loadResilienceConfig({ env: {} });
    first.retry.instances.mine = {};
    first.routes.push({ match: 'GET /' });
    expect(loadResilienceConfig({ env: {} })).toMatchObject({ routes: [] });
    expect(loadResilienceConfig({ env: {} }).retry.instances).toEqual({});
  });

  it("the service is named by spring.application.name, else by the app's package", () => {
    expect(load('').settings.serviceName).toBe('application');
    writeFiles({ 'package.json': '\uFEFF{ "name": "@bank/cards" }' });
    expect(load('').settings.serviceName).toBe('@bank/cards');
    expect(load('spring.application.name: ${UNSET}').settings.serviceName).toBe('@bank/cards');
    expect(load('spring.application.name: 2024').settings.serviceName).toBe('2024');
    expect(load('spring.application.name: a\nresilience.service-name: b').settings.serviceName).toBe('b');
  });
});

describe('files', () => {
  it.each(['application.yaml', 'application.yml', 'config/application.yaml', 'config/application.yml'])(
    '%s is found',
    (path) => {
      writeFiles({ [path]: delay(5) });
      expect(loadResilienceConfig({ env: {} }).retry.delay).toBe(5);
    },
  );

  it('config/ wins over the working directory', () => {
    writeFiles({ 'config/application.yml': delay(2) });
    expect(retryOf(`${delay(1)}resilience.retry.jitter: 3`)).toMatchObject({ delay: 2, jitter: 3 });
  });

  it('.yaml beside .yml is refused, since either may be meant', () => {
    writeFiles({ 'application.yml': '' });
    expect(mistakesIn('')).toEqual(['application.yaml and application.yml are both there. Keep one.']);
  });

  it("a named file, as a path or a URL, is read with its profile's file and instead of application.yaml", () => {
    writeFiles({
      'application.yaml': 'resilience.retry.jitter: 9',
      'my dir/cards.yml': `${delay(1)}resilience.retry.multiplier: 2`,
      'my dir/cards-prod.yaml': delay(2),
    });
    const url = pathToFileURL('my dir/cards.yml');
    for (const file of ['my dir/cards.yml', url, url.href]) {
      const { retry } = loadResilienceConfig({ file, env: { NODE_ENV: 'prod' } });
      expect(retry).toEqual({ enabled: true, delay: 2, multiplier: 2, instances: {} });
    }
  });

  it.each([
    ['missing.yaml', 'missing.yaml does not exist'],
    ['.', 'must be a regular file'],
    ['', 'does not exist'],
    ['a.yaml/b.yaml', 'does not exist'],
  ])('the file "%s" is refused', (file, message) => {
    writeFiles({ 'a.yaml': '' });
    expect(() => loadResilienceConfig({ file })).toThrow(message);
  });
});

describe('layers', () => {
  it("later wins: the file, its profile's document, the profile's file, config, the environment", () => {
    const layers = [
      () => writeFiles({ 'application.yaml': delay(1) }),
      () => writeFiles({ 'application.yaml': `spring.config.activate.on-profile: prod\n${delay(2)}---\n${delay(1)}` }),
      () => writeFiles({ 'application-prod.yaml': delay(3) }),
      () => (options.config = { retry: { delay: 4 } }),
      () => (options.env.RESILIENCE_RETRY_INITIAL_INTERVAL_MS = '5'),
    ];
    const options: { env: Record<string, string>; config?: ResilienceConfig } = { env: { NODE_ENV: 'prod' } };
    const delays = layers.map((add) => (add(), loadConfig(options).settings.retry.delay));
    expect(delays).toEqual([1, 2, 3, 4, 5]);
  });

  it('RESILIENCE_PROFILES replaces NODE_ENV, and its last profile wins', () => {
    writeFiles({ 'application-a.yaml': delay(1), 'application-b.yaml': delay(2), 'application-c.yaml': 'broken: [' });
    expect(retryOf('', { RESILIENCE_PROFILES: 'b, a', NODE_ENV: 'c' }).delay).toBe(1);
  });

  it.each([
    ['spring.config.activate.on-profile: PROD', 'prod', true],
    ['spring.config.activate.on-profile: [dev, test]', 'test', true],
    ['spring.config.activate.on-profile: dev | test', 'prod', false],
    ['spring.config.activate.on-profile: "!prod"', 'prod', false],
    ['spring.config.activate.on-profile: default', '', true],
    ['spring: { config: { activate: { onProfile: prod } } }', 'dev', false],
    ['spring.profiles: prod', 'dev', false],
    ['spring.profiles.active: prod', 'dev', true],
  ])('"%s" under "%s" applies: %s', (condition, profiles, applies) => {
    expect(retryOf(`${condition}\n${delay(1)}`, { RESILIENCE_PROFILES: profiles }).delay === 1).toBe(applies);
  });

  it('a list replaces the one before it, and instances add up', () => {
    const { retry, routes } = load(`
resilience:
  retry: { includes: [A, B], instances: { a: { delay: 1 } } }
  routes: [{ match: GET /a, retry: a }, { match: GET /b, retry: a }]
---
resilience:
  retry: { retryable-exceptions: [C], instances: { a: { jitter: 2 }, b: } }
  routes: [{ match: GET /c, concurrency-limit: c }]`).settings;
    expect(retry).toMatchObject({ includes: ['C'], instances: { a: { delay: 1, jitter: 2 }, b: {} } });
    expect(routes).toEqual([{ match: 'GET /c', concurrencyLimit: 'c' }]);
  });

  it('a later layer can replace a value whose placeholder is not set', () => {
    const { jobs } = load('resilience.jobs.url: ${DATABASE_URL}', { RESILIENCE_JOBS_URL: 'embedded' }).settings;
    expect(jobs?.url).toBe('embedded');
  });

  it('config takes kebab-case keys, classes and placeholders, and skips what is undefined', () => {
    const config: ResilienceConfig = {
      retry: { 'max-attempts': '${N:4}', includes: [TypeError, 'transient'], delay: undefined },
      'circuit-breaker': { instances: { 'A.b': { slidingWindowType: 'COUNT_BASED' } } },
    };
    const { retry, circuitBreaker } = loadConfig({ config, env: {} }).settings;
    expect(retry).toEqual({ enabled: true, maxRetries: 3, includes: [TypeError, 'transient'], instances: {} });
    expect(circuitBreaker.instances).toEqual({ 'A.b': { slidingWindowType: 'COUNT_BASED' } });
  });

  it('spring.http.clients gives the timeouts that are not written, and cannot stop the start', () => {
    const spring = 'spring.http.clients: { connect-timeout: 3s, readTimeout: 4s }\n';
    expect(load(`${spring}resilience.http.read-timeout: 5s`).settings.http).toMatchObject({
      connectTimeout: 3000,
      readTimeout: 5000,
    });
    const { settings, warnings } = load('spring.http.clients.read-timeout: soon');
    expect(settings.http.readTimeout).toBe(2000);
    expect(warnings).toEqual([expect.stringContaining('spring.http.clients.read-timeout is not used')]);
  });
});

describe('spelling', () => {
  it.each([
    'resilience.retry.instances: { Sms.send: { max-delay: 5 } }',
    'resilience.retry.instances: { Sms.send.max-delay: 5 }',
    'resilience.retry.instances.Sms.send: { max-delay: 5 }',
    'resilience.retry.instances.Sms.send.max-delay: 5',
  ])("an instance's name keeps its dots: %s", (yaml) => {
    expect(retryOf(yaml).instances).toEqual({ 'Sms.send': { maxDelay: 5 } });
  });

  it('an instance may be named like a setting', () => {
    const { instances } = retryOf(
      'resilience.retry.instances: { Report.delay: { jitter: 1 }, Report.budget: { delay: 2 } }',
    );
    expect(instances).toEqual({ 'Report.delay': { jitter: 1 }, 'Report.budget': { delay: 2 } });
  });

  it('what looks like a number keeps its digits where it is a code or a password', () => {
    const { retry, jobs } = load(`
pin: 0070
resilience.retry: { includes: [08006, 40001, 2E000], excludes: 08001, budget.ratio: .5 }
resilience.jobs: { url: embedded, dashboard: { username: "\${pin}", password: 1.10 } }`).settings;
    expect(retry).toMatchObject({ includes: ['08006', '40001', '2E000'], excludes: ['08001'], budget: { ratio: 0.5 } });
    expect(jobs?.dashboard).toMatchObject({ username: '0070', password: '1.10' });
  });

  it("a section's own keys win over merged ones in any spelling, and the first merge over the second", () => {
    const yaml =
      'a: &a { max-delay: 1, jitter: 1 }\nb: &b { jitter: 2, delay: 2 }\nresilience.retry: { maxDelay: 3, <<: [*a, *b] }';
    expect(retryOf(yaml)).toMatchObject({ maxDelay: 3, jitter: 1, delay: 2 });
  });

  it('two spellings in one layer may agree', () => {
    expect(retryOf('resilience.retry: { max-attempts: 3, max-retries: "2", delay: 1s, delay: 1000 }').maxRetries).toBe(
      2,
    );
  });

  it('a section turns warmup on, but one with nothing in it only warns', () => {
    expect(load('resilience.warmup.connections: 3').settings.warmup.enabled).toBe(true);
    expect(load('resilience.warmup: {}').settings.warmup.enabled).toBe(true);
    const { settings, warnings } = load('resilience:\n  warmup:\n    # connections: 3');
    expect(settings.warmup.enabled).toBe(false);
    expect(warnings).toEqual([expect.stringContaining('application.yaml:2 warmup is empty')]);
  });
});

describe('variables', () => {
  it('find an instance whatever its case and punctuation', () => {
    const { instances } = retryOf('resilience.retry.instances.SmsClient.send: { delay: 1 }', {
      RESILIENCE_RETRY_INSTANCES_SMS_CLIENT_SEND_MAX_DELAY: '2',
      RESILIENCE_RETRY_INSTANCES_SMSCLIENT_SEND_BUDGET_RATIO: '0.5',
    });
    expect(instances).toEqual({ 'SmsClient.send': { delay: 1, maxDelay: 2, budget: { ratio: 0.5 } } });
  });

  it("find a job's lane and schedule in the same way", () => {
    const yaml = 'resilience.jobs: { url: embedded, queues.bulkMail.concurrency: 1, recurring.Mail.digest.every: 1 }';
    const env = { RESILIENCE_JOBS_QUEUES_BULK_MAIL_CONCURRENCY: '2', RESILIENCE_JOBS_RECURRING_MAIL_DIGEST_EVERY: '3' };
    const { queues, recurring } = load(yaml, env).settings.jobs!;
    expect(queues).toEqual({ bulkMail: { concurrency: 2 } });
    expect(recurring).toEqual({ 'Mail.digest': { every: 3 } });
  });

  it('can name an instance that only a decorator declares', () => {
    const { instances } = retryOf('', {
      RESILIENCE_RETRY_INSTANCES_SMS_CLIENT_SEND_MAX_DELAY: '2',
      RESILIENCE_RETRY_INSTANCES_SMSCLIENT_SEND_JITTER: '3',
    });
    expect(Object.values(instances)).toEqual([{ maxDelay: 2, jitter: 3 }]);
    expect(isSameName(Object.keys(instances)[0]!, 'SmsClient.send')).toBe(true);
  });

  it('prefer a declared instance, and are refused when two fit', () => {
    const env = { RESILIENCE_RETRY_INSTANCES_SMS_MAX_DELAY: '2' };
    expect(retryOf('resilience.retry.instances: { sms-max: }', env).instances).toEqual({ 'sms-max': { delay: 2 } });
    expect(mistakesIn('resilience.retry.instances: { sms-max: , sms: }', env)).toEqual([
      expect.stringContaining('fits the instances sms and sms-max alike'),
    ]);
  });

  it('replace a list, with nothing if they are empty', () => {
    const yaml = 'resilience.retry: { includes: [A], excludes: [B] }';
    const env = { RESILIENCE_RETRY_INCLUDES: '', RESILIENCE_RETRY_EXCLUDES: 'C, D' };
    expect(retryOf(yaml, env)).toMatchObject({ includes: [], excludes: ['C', 'D'] });
  });

  it('that Kubernetes makes only warn, and turn nothing on', () => {
    const env = {
      RESILIENCE_PORT: 'tcp://10.0.0.1:80',
      RESILIENCE_SERVICE_HOST: '10.0.0.1',
      RESILIENCE_DEMO_URL: 'x',
      RESILIENCE_JOBS_SERVICE_PORT_HTTP: '80',
      RESILIENCE_METRICS_PORT_9090_TCP_ADDR: '10.0.0.2',
    };
    const { settings, warnings } = load('', env);
    expect(settings).toEqual(load('').settings);
    expect(warnings).toEqual([expect.stringContaining(Object.keys(env).sort().join(', '))]);
  });

  it.each([
    ['RESILIENCE_RETRY_MAX_ATEMPTS', 'Did you mean max-attempts?'],
    ['RESILIENCE_RETRY_INSTANCES_SMS_MULTIPLYER', 'Did you mean multiplier?'],
    ['RESILIENCE_SHUTDOWN_TIMEOUT', 'Choose from delay, grace.'],
    ['RESILIENCE_ROUTES_MATCH', 'takes a list'],
    ['RESILIENCE_RETRY_IDEMPOTENT', 'must be true or false, not 2.'],
  ])('%s stops the start', (name, advice) => {
    const [mistake] = mistakesOf(() => loadConfig({ env: { [name]: '2' } }));
    expect(mistake).toMatch(new RegExp(`^${name} `));
    expect(mistake).toContain(advice);
  });
});
