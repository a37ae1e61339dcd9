import { describe, expect, it } from '@jest/globals';
import { inEmptyFolder, load, mistakesIn } from '../../../../test/support/config-files.js';
import { loadConfig } from './load-config.js';

inEmptyFolder();

describe('sliding-window-size', () => {
  const breaker = (yaml: string) => `resilience.circuit-breaker: ${yaml}`;

  it('with no type is a mistake in a file or a variable', () => {
    expect(mistakesIn(breaker('{ sliding-window-size: 10 }'))).toEqual([
      expect.stringMatching(/^application.yaml:1 .*sliding-window-size .*COUNT_BASED.*TIME_BASED/),
    ]);
    expect(mistakesIn(breaker('{ instances: { sms: { slidingWindowSize: 5 } } }'))).toEqual([
      expect.stringContaining('resilience.circuit-breaker.instances.sms.sliding-window-size'),
    ]);
    expect(mistakesIn('', { RESILIENCE_CIRCUIT_BREAKER_SLIDING_WINDOW_SIZE: '10' })).toEqual([
      expect.stringMatching(/^RESILIENCE_CIRCUIT_BREAKER_SLIDING_WINDOW_SIZE /),
    ]);
  });

  it('with no type gets a warning in the options of forRoot', () => {
    const { warnings } = loadConfig({ env: {}, config: { circuitBreaker: { slidingWindowSize: 10 } } });

    expect(warnings).toEqual([expect.stringContaining('has no sliding-window-type')]);
  });

  it('is listed with the other mistakes, but not for a type that is only misspelt', () => {
    expect(mistakesIn(breaker('{ sliding-window-size: 10, state: 3 }'))).toHaveLength(2);
    expect(mistakesIn(breaker('{ sliding-window-size: 10, sliding-window-type: COUNT }'))).toHaveLength(1);
  });

  it.each([
    ['{ sliding-window-size: 10, sliding-window-type: TIME_BASED }', {}],
    ['{ sliding-window-type: COUNT_BASED, instances: { sms: { sliding-window-size: 10 } } }', {}],
    ['{ instances: { sms: { sliding-window-size: 10, sliding-window-type: COUNT_BASED } } }', {}],
    ['{ sliding-window-size: 10 }', { RESILIENCE_CIRCUIT_BREAKER_SLIDING_WINDOW_TYPE: 'count-based' }],
    ['{ enabled: false, sliding-window-size: 10 }', {}],
  ])('passes in %s with %j', (yaml, env) => {
    expect(load(breaker(yaml), env).warnings).toEqual([]);
  });
});

describe.each([
  ['in Kubernetes', { KUBERNETES_SERVICE_HOST: '10.0.0.1' }],
  ['with NODE_ENV=production', { NODE_ENV: 'production' }],
])('the embedded store %s', (where, env) => {
  it.each([
    'resilience.jobs.url: ${DATABASE_URL:embedded}',
    'resilience.jobs.url: ${DATABASE_URL:${OTHER_URL:EMBEDDED}}',
    'resilience.jobs.url: ${app.database}\napp.database: ${DATABASE_URL:embedded}',
    'resilience.jobs.url: ${DATABASE_URL:${app.local}}\napp.local: embedded',
  ])("is refused as a placeholder's default: %j", (yaml) => {
    expect(mistakesIn(yaml, env)).toEqual([
      expect.stringMatching(new RegExp(`^application.yaml:1 resilience.jobs.url .*DATABASE_URL is not set.*${where}`)),
    ]);
    expect(load(yaml).settings.jobs?.url).toBe('embedded');
  });

  it.each([
    ['resilience.jobs.url: embedded', {}],
    ['resilience.jobs.url: ${DATABASE_URL:embedded}', { DATABASE_URL: 'embedded' }],
    ['resilience.jobs.url: ${DATABASE_URL:embedded}', { RESILIENCE_JOBS_URL: 'embedded' }],
    ['resilience.jobs.url: ${DATABASE_URL:embedded}', { RESILIENCE_JOBS_ENABLED: 'false' }],
  ])('is accepted where it is meant, or unused: %j with %j', (yaml, more) => {
    expect(load(yaml, { ...env, ...more }).settings.jobs?.url).toBe('embedded');
  });
});
