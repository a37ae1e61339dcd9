import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  ConcurrencyLimit,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { never, observe, settle } from '../support/harness.js';

describe('names that match one config instance', () => {
  class Sms {
    @Retryable({ name: 'sms', maxRetries: 1, delay: 0 })
    @CircuitBreaker('sms')
    async send() {}
  }
  const bootSms = () => bootApp({ providers: [Sms], config: { circuitBreaker: { instances: { Sms: {} } } } });

  it('are one breaker, under the name that the decorator gave it', async () => {
    const { app } = await bootSms();
    const registry = app.get(CircuitBreakerRegistry);
    registry.get('SMS').forceOpen();
    await expect(app.get(Sms).send()).rejects.toMatchObject({ name: 'CircuitOpenError' });
    expect(registry.all().map(({ name }) => name)).toEqual(['sms']);
  });

  it('stop the start when they match a second instance too', async () => {
    const config = { circuitBreaker: { instances: { Sms: {}, SMS: {} } } };
    await expect(bootApp({ providers: [Sms], config })).rejects.toThrow('has Sms and SMS, which both fit "sms"');
  });

  it('stop the start when a second spelling, as from a profile, would be passed over', async () => {
    const config = { circuitBreaker: { instances: { sms: {}, SMS: {} } } };
    await expect(bootApp({ providers: [Sms], config })).rejects.toThrow('has sms and SMS, which both fit "sms"');
  });

  it('are one pipeline, with the policies of that name that have no instance too', async () => {
    const registry = (await bootSms()).app.get(ResilienceRegistry);
    const pipeline = registry.pipeline('SMS');
    expect(await pipeline.execute(({ attempt }) => (attempt > 1 ? 'retried' : Promise.reject('down')))).toBe('retried');
    expect(registry.pipeline('sms')).toBe(pipeline);
  });

  it('are one lock', async () => {
    class Ledger {
      holders = 0;
      @ConcurrencyLimit('ledger-lock') async debit() {
        this.holders++;
        await never();
      }
      @ConcurrencyLimit('ledgerLock') async credit() {
        this.holders++;
      }
    }
    const config = { concurrencyLimit: { instances: { 'ledger-lock': { limit: 1 } } }, shutdown: { grace: 0 } };
    const ledger = (await bootApp({ providers: [Ledger], config })).app.get(Ledger);
    observe(ledger.debit());
    observe(ledger.credit());
    await settle();
    expect(ledger.holders).toBe(1);
  });

  it("get a route's defaults, however the route spells them", async () => {
    @Controller()
    class Reports {
      @Get('report') read() {}
      @ConcurrencyLimit('report-limit') async build() {}
    }
    const config = {
      concurrencyLimit: { instances: { 'report-limit': { limit: 1 } } },
      routes: [{ match: 'GET /report', concurrencyLimit: 'reportLimit' }],
    };
    const { app } = await bootApp({ controllers: [Reports], config });
    expect(app.get(ResilienceRegistry).policy('concurrencyLimit', 'report-limit').settings.maxQueue).toBe(1000);
  });

  it('stop the start when their options conflict', async () => {
    class Ledger {
      @ConcurrencyLimit({ name: 'ledger-lock', maxQueue: 1 }) async debit() {}
      @ConcurrencyLimit({ name: 'ledgerLock', maxQueue: 2 }) async credit() {}
    }
    const config = { concurrencyLimit: { instances: { 'ledger-lock': { limit: 1 } } } };
    await expect(bootApp({ providers: [Ledger], config })).rejects.toThrow('on Ledger.debit and Ledger.credit');
  });
});

it.each(['p2p', '3ds', 'pt1-gateway', '2fa'])('%s is a name, not an amount', async (name) => {
  class Payments {
    @ConcurrencyLimit(name) @TimeLimit(name) async pay() {}
  }
  const config = {
    timeLimit: { instances: { [name]: { duration: '2s' } } },
    concurrencyLimit: { instances: { [name]: { limit: 7 } } },
  };
  const { logs, app } = await bootApp({ providers: [Payments], config });
  expect(logs.join('\n')).toMatch(/Payments\.pay +1 +2s/);
  expect(app.get(ResilienceRegistry).policy('concurrencyLimit', name).limit).toBe(7);
});
