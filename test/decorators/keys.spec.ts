import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { CircuitBreaker, RateLimit, ResilienceRegistry, Retryable } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

const SECRET_TENANT = 'tenant-4711';

class Sms {
  attempts = 0;

  @Retryable({ maxRetries: 0 })
  @RateLimit({ name: 'sms', limit: 1, period: '1h', maxWait: 0, key: (message) => message.tenant })
  async send(_message) {
    this.attempts++;
  }

  @RateLimit({ name: 'sms', key: (_id, tenant) => tenant })
  async status(_id, _tenant) {}

  @CircuitBreaker({ minimumNumberOfCalls: 1, key: (host) => host })
  async ping(_host) {
    throw errorWith({ status: 503 });
  }
}

it('methods that share a policy each make the key from their own arguments', async () => {
  const { app } = await bootApp({ providers: [Sms] });
  await app.get(Sms).send({ tenant: 'a' });
  await app.get(Sms).status(1, 'b');
  await expect(app.get(Sms).status(1, 'a')).rejects.toMatchObject({ name: 'RateLimitExceededError' });

  const pipeline = app.get(ResilienceRegistry).pipeline('sms');
  await expect(pipeline.execute(() => {}, { key: 'b' })).rejects.toMatchObject({ name: 'RateLimitExceededError' });
});

it('a key function that throws fails that call alone, before any attempt', async () => {
  const sms = (await bootApp({ providers: [Sms] })).app.get(Sms);
  await expect(sms.send(undefined)).rejects.toMatchObject({
    message: 'The key function of "sms" threw, so the call was not made.',
    cause: { name: 'TypeError' },
  });
  await expect(sms.send({ tenant: null })).rejects.toThrow('must be a string or a number, not null');
  await sms.send({ tenant: 'a' });
  expect(sms.attempts).toBe(1);
});

it('keys are counted, and appear in no metric, log line, error or description', async () => {
  const { app, url, logs } = await bootApp({ providers: [Sms] });
  const ping = () => app.get(Sms).ping(SECRET_TENANT);
  await ping().catch(() => {});
  const refusal = await ping().catch((error) => error);
  const metrics = await (await fetch(`${url}/metrics`)).text();

  expect(metrics).toMatch(/^resilience_circuit_breaker_keys{name="Sms.ping".*} 1$/m);
  expect(metrics).toMatch(/^resilience_circuit_breaker_open_keys{name="Sms.ping".*} 1$/m);
  expect(logs.join()).toContain('open for one key');
  const described = JSON.stringify(app.get(ResilienceRegistry).describe());
  expect([metrics, ...logs, refusal.stack, described].join()).not.toContain(SECRET_TENANT);
});

it('a method that gives no key to a policy with keys stops the start', async () => {
  class Other {
    @RateLimit('sms')
    async balance() {}
  }
  await expect(bootApp({ providers: [Sms, Other] })).rejects.toThrow(
    '@RateLimit "sms" holds for each key, but Other.balance gives it none.',
  );
});

it('so does a route', async () => {
  @Controller()
  class Reports {
    @Get('reports')
    list() {}
  }
  const concurrencyLimit = { instances: { reports: { limit: 1, perKey: true } } };
  const config = { concurrencyLimit, routes: [{ match: 'GET /reports', concurrencyLimit: 'reports' }] };
  await expect(bootApp({ controllers: [Reports], config })).rejects.toThrow('but GET /reports gives it none');
});

it('a policy that is turned off needs no key', async () => {
  const { app } = await bootApp({ providers: [Sms], config: { rateLimit: { enabled: false } } });
  await expect(app.get(Sms).send(undefined)).resolves.toBeUndefined();
});

it.each([
  [() => Retryable({ key: () => 'a' } as never), '@Retryable takes no key.'],
  [() => RateLimit({ key: 'tenant' } as never), '@RateLimit: key must be a function'],
])('a key that cannot work is refused where it is written', (decorate, message) => {
  expect(decorate).toThrow(message);
});
