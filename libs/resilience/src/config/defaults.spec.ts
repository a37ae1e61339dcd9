import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { ResilienceModule, Retryable } from 'nestjs-resilience-starter';
import { bootApp } from '../../../../test/support/boot.js';
import { inEmptyFolder, mistakesOf, writeFiles } from '../../../../test/support/config-files.js';
import { loadConfig } from './load-config.js';

inEmptyFolder();

function loadOver(defaults: any, yaml = '', more: object = {}) {
  writeFiles({ 'application.yaml': yaml });
  return loadConfig({ defaults, env: {}, ...more });
}

describe('defaults', () => {
  it('give what nothing else sets, and lose to the file, config and the variables, in any spelling', () => {
    const defaults = { retry: { delay: 1, jitter: 1, maxAttempts: 1, multiplier: 1 } };
    const above = { config: { retry: { jitter: 3 } }, env: { RESILIENCE_RETRY_MULTIPLIER: '4' } };

    const { retry } = loadOver(defaults, 'resilience.retry.max-retries: 2', above).settings;

    expect(retry).toMatchObject({ delay: 1, maxRetries: 2, jitter: 3, multiplier: 4 });
  });

  it("lose to the service's Spring keys too, unless those cannot be used", () => {
    const defaults = { serviceName: 'unnamed', http: { readTimeout: '9s', connectTimeout: '9s' } };
    const yaml = 'spring.application.name: cards\nspring.http.clients: { read-timeout: 4s, connect-timeout: soon }';

    expect(loadOver(defaults, yaml).settings).toMatchObject({
      serviceName: 'cards',
      http: { readTimeout: 4000, connectTimeout: 9000 },
    });
  });

  it("merge with the service's instance of the same name, however it spells that", () => {
    const defaults = { retry: { instances: { ledgerApi: { delay: 1, jitter: 1 } } } };

    const { retry } = loadOver(defaults, 'resilience.retry.instances.ledger-api.delay: 2').settings;

    expect(retry.instances).toEqual({ 'ledger-api': { delay: 2, jitter: 1 } });
  });

  it("may read the service's keys through placeholders", () => {
    const { shutdown } = loadOver({ shutdown: { grace: '${app.grace:9s}' } }, 'app.grace: 3s').settings;

    expect(shutdown.grace).toBe(3000);
  });

  it('can tune a feature without turning it on', () => {
    const defaults = { warmup: { enabled: false, timeout: '3s' } };

    expect(loadOver(defaults).settings.warmup.enabled).toBe(false);
    expect(loadOver(defaults, 'resilience.warmup.enabled: true').settings.warmup).toMatchObject({
      enabled: true,
      timeout: 3000,
    });
  });

  it("are named as the source of their own mistakes, and not of the service's", () => {
    const defaults = { retry: { dealy: 1, jitter: 'some', multiplier: 2 }, shutdown: { grace: '${GRACE}' } };

    expect(mistakesOf(() => loadOver(defaults, 'resilience.retry.multiplier: 0'))).toEqual([
      expect.stringMatching(/^application.yaml:1 resilience.retry.multiplier must be/),
      'forRoot({ defaults }) resilience.retry.dealy is not a setting. Did you mean delay?',
      expect.stringMatching(/^forRoot\(\{ defaults \}\) resilience.retry.jitter must be/),
      expect.stringMatching(/^forRoot\(\{ defaults \}\) resilience.shutdown.grace needs \$\{GRACE\}/),
    ]);
  });
});

describe("a platform team's wrapper module", () => {
  const defaults = {
    retry: { maxRetries: 5, delay: 0, instances: { ledger: { maxRetries: 9 } } },
    http: { instances: { ledger: { readTimeout: '9s' } } },
  };

  it.each([
    ['forRoot', () => ResilienceModule.forRoot({ defaults })],
    ['forRootAsync', () => ResilienceModule.forRootAsync({ useFactory: async () => ({ defaults }) })],
  ])("sets what the service's file leaves open, through %s", async (_title, resilienceModule) => {
    @Module({ imports: [resilienceModule()] })
    class Platform {}
    @Injectable()
    class Cards {
      attempts = 0;
      @Retryable()
      async charge() {
        throw new Error(`Attempt ${++this.attempts}`);
      }
    }
    writeFiles({ 'application.yaml': 'resilience.retry.jitter: 0' });
    const { app } = await bootApp({ adapter: 'none', resilience: Platform, providers: [Cards] });

    await expect(app.get(Cards).charge()).rejects.toThrow('Attempt 6');
  });

  it('may name instances that a service does not use, with no warning', async () => {
    const { logs } = await bootApp({ adapter: 'none', options: { defaults } });

    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([]);
  });
});
