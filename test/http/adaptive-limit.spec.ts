import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { ConcurrencyLimit, HttpClient, InjectHttpClient, ResilienceRegistry } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { serve } from '../support/http-server.js';
import { eventually } from '../support/servers.mjs';

@Injectable()
class Search {
  constructor(@InjectHttpClient('search') private readonly http: HttpClient) {}

  @ConcurrencyLimit('search')
  async find(url: string) {
    return (await this.http.fetch(url)).text();
  }
}

it("an adaptive limit follows a real server's capacity down and up again", async () => {
  let [capacity, running, isOver] = [4, 0, false];
  const server = await serve((_request, response) => {
    const latencyMs = 40 * Math.max(++running / capacity, 1);
    setTimeout(() => (running--, response.end()), latencyMs);
  });
  const search = { limit: 4, adaptive: { min: 1, max: 12 } };
  const { app } = await bootApp({ providers: [Search], config: { concurrencyLimit: { instances: { search } } } });
  const limit = () => app.get(ResilienceRegistry).describe()[0].state.limit;
  const callers = Array.from({ length: 16 }, async () => {
    while (!isOver) await app.get(Search).find(server.url);
  });

  capacity = 20;
  await eventually(() => limit() === 12);
  capacity = 3;
  await eventually(() => limit() <= 5);
  expect(limit()).toBeGreaterThan(1);
  capacity = 20;
  await eventually(() => limit() === 12);

  isOver = true;
  await Promise.all(callers);
});
