import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { createPipeline, HttpClient, InjectHttpClient } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { serve } from '../support/http-server.js';

/** Past the built-in two seconds, and the second by which undici's timers may be late. */
const SLOW = 3200;
const LARGE = 'x'.repeat(8 << 20);

const REPLIES = {
  '/slow': (response) => setTimeout(() => response.end('late'), SLOW),
  '/silent': () => {},
  '/stalls': (response) => response.write('half'),
  '/large': (response) => response.end(LARGE),
};

@Controller()
class Gateway {
  constructor(@InjectHttpClient('bank') readonly http: HttpClient) {}

  @Get('silent')
  silent() {
    return this.http.fetch('/silent');
  }
}

async function bootGateway(settings = {}) {
  const bank = await serve((request, response) => REPLIES[request.url](response));
  const config = { http: { connectTimeout: '30s', instances: { bank: { baseUrl: bank.url, ...settings } } } };
  const { app, url } = await bootApp({ controllers: [Gateway], config });
  const { http } = app.get(Gateway);
  return { url, http, read: async (path) => (await http.fetch(path)).text() };
}

const timeLimit = { duration: '20s' };
const limited = (work) => createPipeline({ timeLimit }).execute(work);
const outcomeOf = (promise) => promise.catch((error) => error.cause?.code ?? error.code);

describe('the built-in read timeout', () => {
  // One test, so that the waits overlap.
  it('yields to a time limit inside the nearest retry, while that attempt runs', async () => {
    const { read, http } = await bootGateway();
    const retry = { maxRetries: 1, when: () => false };
    const cases = {
      'no time limit': read('/silent'),
      'a time limit': limited(() => read('/slow')),
      'a time limit for each attempt': createPipeline({ retry, timeLimit }).execute(() => read('/slow')),
      'a time limit around a retry': limited(() => createPipeline({ retry }).execute(() => read('/silent'))),
      'a body that is read after the attempt': limited(() => http.fetch('/stalls')).then((reply: any) => reply.text()),
      'a reader that is slow itself': limited(() => http.fetch('/large')).then(async (reply: any) => {
        await sleep(SLOW);
        return (await reply.text()).length;
      }),
    };

    const outcomes = await Promise.all(
      Object.entries(cases).map(async ([name, call]) => [name, await outcomeOf(call)]),
    );
    expect(Object.fromEntries(outcomes)).toEqual({
      'no time limit': 'UND_ERR_HEADERS_TIMEOUT',
      'a time limit': 'late',
      'a time limit for each attempt': 'late',
      'a time limit around a retry': 'UND_ERR_HEADERS_TIMEOUT',
      'a body that is read after the attempt': 'UND_ERR_BODY_TIMEOUT',
      'a reader that is slow itself': LARGE.length,
    });
  });
});

describe('a read timeout that the user has set', () => {
  it('holds under a time limit', async () => {
    const { read } = await bootGateway({ readTimeout: 100 });
    expect(await outcomeOf(limited(() => read('/silent')))).toBe('UND_ERR_HEADERS_TIMEOUT');
  });

  it('answers 504 when nobody catches it', async () => {
    const { url } = await bootGateway({ readTimeout: 100 });
    expect((await fetch(`${url}/silent`)).status).toBe(504);
  });
});
