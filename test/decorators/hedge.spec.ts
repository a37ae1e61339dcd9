import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { ConcurrencyLimit, Hedge, HttpClient, InjectHttpClient, Retryable } from 'nestjs-resilience-starter';
import { Job } from 'nestjs-resilience-starter/jobs';
import { Observable, of } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { ManualClock } from '../support/harness.js';
import { serve } from '../support/http-server.js';
import { eventually } from '../support/servers.mjs';

@Injectable()
class Catalog {
  constructor(@InjectHttpClient('catalog') private readonly http: HttpClient) {}

  @Hedge({ delay: 20 })
  @ConcurrencyLimit(2)
  async product(url: string) {
    return (await this.http.fetch(url)).text();
  }
}

it('a loser frees its socket and its slot', async () => {
  const server = await serve((_request, response) => server.requests.length > 1 && response.end('second'));
  const clock = new ManualClock();
  const { app, url } = await bootApp({ providers: [Catalog], options: { clock } });

  const product = app.get(Catalog).product(server.url);
  await eventually(() => server.requests.length === 1);
  await clock.advance(20);
  expect(await product).toBe('second');

  await eventually(() => server.requests[0].socket.destroyed);
  const metrics = await (await fetch(`${url}/metrics`)).text();
  expect(metrics).toMatch(/^resilience_concurrency_limit_active\{.*\} 0$/m);
  expect(metrics).toMatch(/^resilience_hedge_won_total\{.*\} 1$/m);
});

it('refuses a method that returns an Observable', () => {
  const define = () => {
    class Streams {
      @Hedge({ delay: 20 })
      prices(): Observable<number> {
        return of(1);
      }
    }
    return Streams;
  };
  expect(define).toThrow('Streams.prices returns an Observable');
});

@Injectable()
class Payments {
  @Hedge({ delay: 20 })
  @Retryable({ idempotent: false })
  async charge() {}
}

@Injectable()
class Payouts {
  @Job({ idempotent: false })
  @Hedge({ delay: 20 })
  async pay() {}
}

it.each([
  [Payments, 'Payments.charge is not idempotent, so it cannot be hedged'],
  [Payouts, 'Payouts.pay is not idempotent, so it cannot be hedged'],
])('stops the start on %p', async (provider, message) => {
  const jobs = provider === Payouts ? { url: 'postgres://127.0.0.1:1/app' } : undefined;
  await expect(bootApp({ providers: [provider], config: { jobs } })).rejects.toThrow(message);
});
