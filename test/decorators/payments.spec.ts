import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  ResilienceRegistry,
  Retryable,
  RetryPolicy,
} from 'nestjs-resilience-starter';
import { skipRetryWaits } from 'nestjs-resilience-starter/testing';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

@Injectable()
class Payments {
  charges = 0;
  answer: () => unknown = () => Promise.reject(errorWith({ status: 504 }));

  @Retryable({ idempotent: false })
  async charge() {
    this.charges++;
    return this.answer();
  }
}

@Controller()
class Orders {
  constructor(private readonly payments: Payments) {}

  @Retryable()
  async checkout() {
    await this.payments.charge();
    throw errorWith({ code: 'ECONNREFUSED' });
  }

  @Get('pay')
  pay() {
    return this.payments.charge();
  }
}

async function bootShop(config = {}) {
  const { app, url, logs } = await bootApp({ providers: [Payments], controllers: [Orders], config });
  skipRetryWaits(app);
  const payments = app.get(Payments);
  const chargesOfCheckout = () =>
    app
      .get(Orders)
      .checkout()
      .catch(() => payments.charges);
  return { url, logs, payments, chargesOfCheckout };
}

describe('a charge whose reply is lost', () => {
  it.each([
    ['a plain retry', {}, 1],
    ['a retry that the section calls idempotent', { idempotent: true }, 1],
    ['a retry whose instance says that it checks first', { instances: { 'Orders.checkout': { idempotent: true } } }, 4],
  ])('under %s', async (_what, retry, charges) => {
    expect(await (await bootShop({ retry })).chargesOfCheckout()).toBe(charges);
  });

  it('is named in the log as the reason why nothing was retried', async () => {
    const { chargesOfCheckout, logs } = await bootShop();
    await chargesOfCheckout();
    expect(logs.at(-1)).toMatch(/^warn: Orders.checkout is not retried, since Payments.charge, .* may have had/);
  });

  it("is not repeated by a route's retry", async () => {
    const routes = [{ match: 'GET /pay', retry: 'route' }];
    const { url, payments } = await bootShop({ retry: { instances: { route: {} } }, routes });
    await (await fetch(`${url}/pay`)).text();
    expect(payments.charges).toBe(1);
  });

  it("is still known to a retry of the core's when the app's retries are turned off", async () => {
    const { payments } = await bootShop({ retry: { enabled: false } });
    await new RetryPolicy({ delay: 0 }).execute(() => payments.charge()).catch(() => {});
    expect(payments.charges).toBe(1);
  });
});

it('a charge that succeeded is not repeated when the next line fails, and one warning has both names', async () => {
  const { chargesOfCheckout, payments, logs } = await bootShop();
  payments.answer = () => 'paid';
  expect(await chargesOfCheckout()).toBe(1);
  expect(logs.filter((line) => /^warn: Orders\.checkout .* Payments\.charge/.test(line))).toHaveLength(1);
});

describe('classifiers', () => {
  const declined = (error) => (error.code === 'DECLINED' ? { permanent: true } : undefined);

  it("of the app's are heeded by decorators and by a policy used alone, after a decorator's own", async () => {
    class Bank {
      calls = { plain: 0, own: 0 };

      @Retryable({ delay: 0 })
      @CircuitBreaker({ name: 'bank', minimumNumberOfCalls: 1 })
      async plain() {
        this.calls.plain++;
        throw errorWith({ code: 'DECLINED' });
      }

      @Retryable({ delay: 0, classifiers: [() => ({ transient: true })] })
      async own() {
        this.calls.own++;
        throw errorWith({ code: 'DECLINED' });
      }
    }
    const { app } = await bootApp({ providers: [Bank], options: { classifiers: [declined] } });
    const bank = app.get(Bank);
    const alone = app.get(ResilienceRegistry).policy('circuitBreaker', 'bank');
    await Promise.allSettled([bank.plain(), bank.own(), alone.execute(() => Promise.reject({ code: 'DECLINED' }))]);
    expect([bank.calls, app.get(CircuitBreakerRegistry).get('bank').state]).toEqual([{ plain: 1, own: 4 }, 'closed']);
  });

  it('that are no list stop the start', async () => {
    await expect(bootApp({ options: { classifiers: declined } })).rejects.toThrow('must be a list of functions');
  });
});
