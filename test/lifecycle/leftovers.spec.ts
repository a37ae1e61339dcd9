import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { ResilienceRegistry } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { hold, observe } from '../support/harness.js';
import { eventually } from '../support/servers.mjs';

it('a shutdown waits for, and then aborts, a call under a policy used alone', async () => {
  const config = { concurrencyLimit: { instances: { reports: { limit: 1 } } }, shutdown: { grace: 50 } };
  const { app } = await bootApp({ config });
  const call = hold(app.get(ResilienceRegistry).policy('concurrencyLimit', 'reports'));
  await app.close();
  expect(call.value?.message).toBe('The service is shutting down.');
});

it("a route's policies leave no listener on its response", async () => {
  let failures = 0;
  @Controller()
  class Reports {
    @Get('guarded') guarded() {
      if (failures++ < 12) throw new Error('down');
    }
    @Get('plain') plain() {}
  }
  const listeners = {};
  const countAtFinish = (request, response, next) => {
    response.once('finish', () => (listeners[request.url] = response.listenerCount('close')));
    next();
  };
  const config = {
    retry: { instances: { reports: { maxRetries: 12, delay: 0 } } },
    concurrencyLimit: { instances: { reports: { limit: 1 } } },
    routes: [{ match: 'GET /guarded', retry: 'reports', concurrencyLimit: 'reports' }],
  };
  const { url } = await bootApp({ controllers: [Reports], config, setup: (app) => app.use(countAtFinish) });
  for (const path of ['/plain', '/guarded']) observe((await fetch(url + path)).text());
  await eventually(() => expect(Object.keys(listeners)).toHaveLength(2));
  expect(listeners['/guarded']).toBe(listeners['/plain']);
});
