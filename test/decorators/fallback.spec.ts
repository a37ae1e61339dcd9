import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Fallback, Retryable } from 'nestjs-resilience-starter';
import { concat, lastValueFrom, Observable, of, throwError, toArray } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

const down = errorWith({ status: 503 });

@Injectable()
class Rates {
  readonly lastKnown = { EUR: 1.1 };

  @Retryable({ maxRetries: 1, delay: 0 })
  @Fallback('cached')
  async byName(_currency: string): Promise<unknown> {
    throw down;
  }

  @Fallback(function (this: Rates, error: unknown, currency: string) {
    return this.cached(error, currency);
  })
  async byFunction(_currency: string): Promise<unknown> {
    throw down;
  }

  @Fallback(() => of('b', 'c'))
  streamOfStream(): Observable<unknown> {
    return concat(
      of('a'),
      throwError(() => down),
    );
  }

  @Fallback(async () => ['b', 'c'])
  streamOfValue(): Observable<unknown> {
    return throwError(() => down);
  }

  cached(error: unknown, currency: string) {
    return [error, this.lastKnown[currency]];
  }
}

const bootRates = async (config = {}) => {
  const { app, url } = await bootApp({ providers: [Rates], config });
  return { rates: app.get(Rates), url };
};

it.each(['byName', 'byFunction'])('%s gets the error, the arguments and this, and is counted', async (method) => {
  const { rates, url } = await bootRates();
  expect(await rates[method]('EUR')).toEqual([down, 1.1]);
  const metrics = await (await fetch(`${url}/metrics`)).text();
  expect(metrics).toMatch(new RegExp(`resilience_fallback_calls_total{name="Rates.${method}",outcome="success".*} 1`));
});

it("an Observable goes on with the handler's values, or with its one answer", async () => {
  const { rates } = await bootRates();
  expect(await lastValueFrom(rates.streamOfStream().pipe(toArray()))).toEqual(['a', 'b', 'c']);
  expect(await lastValueFrom(rates.streamOfValue().pipe(toArray()))).toEqual([['b', 'c']]);
});

it.each([{ enabled: false }, { instances: { 'Rates.byName': { excludes: ['transient'] } } }])(
  'the config can let the error through: %j',
  async (fallback) => {
    const { rates } = await bootRates({ fallback });
    await expect(rates.byName('EUR')).rejects.toBe(down);
  },
);

it('works in a unit test with no app', async () => {
  expect(await new Rates().byName('EUR')).toEqual([down, 1.1]);
});

it('a name that is no method stops the start', async () => {
  @Injectable()
  class Typo {
    @Fallback('cachd')
    async latest() {}
  }
  await expect(bootApp({ providers: [Typo] })).rejects.toThrow(
    'Typo.latest falls back on "cachd", but its class has no such method.',
  );
});
