import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { ConcurrencyLimit, HttpClient, InjectHttpClient, ResilienceRegistry } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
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

// Latency is on a manual clock, since on the real one a busy machine would look like a slow server.
it("an adaptive limit follows a real server's capacity down and up again", async () => {
  const clock = new ManualClock();
  const unanswered = [];
  const server = await serve((_request, response) => void unanswered.push(response));
  const search = { limit: 4, adaptive: { min: 1, max: 12 } };
  const config = { concurrencyLimit: { instances: { search } } };
  const { app } = await bootApp({ providers: [Search], config, options: { clock } });
  const state = () => app.get(ResilienceRegistry).describe()[0].state;

  let [answered, received, isOver] = [0, 0, false];
  const callers = Array.from({ length: 16 }, async () => {
    while (!isOver) {
      await app.get(Search).find(server.url);
      received++;
    }
  });

  /** The server answers together all the calls that the limit has let through. */
  async function serveOneWave(capacity: number) {
    await eventually(() => received === answered && unanswered.length === state().active);
    await clock.advance(40 * Math.max(unanswered.length / capacity, 1));
    answered += unanswered.length;
    for (const response of unanswered.splice(0)) response.end();
  }

  async function limitAt(capacity: number, hasFollowed: (limit: number) => boolean) {
    for (let wave = 0; wave < 100 && !hasFollowed(state().limit); wave++) await serveOneWave(capacity);
    return state().limit;
  }

  expect(await limitAt(20, (limit) => limit === 12)).toBe(12);
  expect([2, 3, 4, 5]).toContain(await limitAt(3, (limit) => limit <= 5));
  expect(await limitAt(20, (limit) => limit === 12)).toBe(12);

  isOver = true;
  while (received < answered || state().active > 0) await serveOneWave(20);
  await Promise.all(callers);
}, 120_000);
