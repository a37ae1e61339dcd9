import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { resolve } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { CircuitBreakerRegistry, RetryPolicy } from 'nestjs-resilience-starter';
import { ManualClock, skipRetryWaits } from 'nestjs-resilience-starter/testing';
import ts from 'typescript';
import { bootApp } from '../support/boot.js';

let reply: (response) => void;
let requests: number;
const server = createServer((_request, response) => (requests++, reply(response)));
const urlOfServer = () => `http://127.0.0.1:${(server.address() as any).port}`;
const answer = (status) => (response) => response.writeHead(status).end('{"EUR":1.1}');

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());
beforeEach(() => void (requests = 0));

/** Runs a page's first example as it is written, but for its host. */
async function bootExample(page: string, className: string) {
  const [, example] = /^```ts\n(.*?)^```$/ms.exec(readFileSync(page, 'utf8'))!;
  const source = example!.replaceAll(/https:\/\/\w+\.example\.com/g, urlOfServer());
  const compilerOptions = {
    module: ts.ModuleKind.ESNext,
    target: ts.ScriptTarget.ES2022,
    experimentalDecorators: true,
  };
  const file = resolve('reports/examples', `${page.replace('/', '-')}.mjs`);
  mkdirSync('reports/examples', { recursive: true });
  writeFileSync(file, ts.transpileModule(source, { compilerOptions }).outputText);

  const type = (await import(file))[className];
  const clock = new ManualClock();
  const { app } = await bootApp({ providers: [type], options: { clock } });
  return { app, clock, example: app.get(type) };
}

/** Lets the retries' sleeps pass, and no time limit. */
async function withoutWaits({ app, clock }, call) {
  skipRetryWaits(app);
  let isOver = false;
  const outcome = call()
    .catch((error) => error)
    .finally(() => (isOver = true));
  while (!isOver) await clock.advance(0);
  return outcome;
}

describe.each(['README.md', 'docs/policies.md'])('the first example of %s', (page) => {
  async function callTimes(times: number, status: number) {
    reply = answer(status);
    const booted = await bootExample(page, 'RatesClient');
    const outcomes: any[] = [];
    while (outcomes.length < times) outcomes.push(await withoutWaits(booted, () => booted.example.latest()));
    return { first: outcomes[0], state: booted.app.get(CircuitBreakerRegistry).get('rates').state };
  }

  it('gives the body of a 200', async () => {
    expect((await callTimes(1, 200)).first).toEqual({ EUR: 1.1 });
  });

  it('neither retries a 404 nor opens the breaker for it', async () => {
    expect(await callTimes(25, 404)).toMatchObject({ first: { status: 404 }, state: 'closed' });
    expect(requests).toBe(25);
  });

  it('retries a 503, and opens the breaker for it', async () => {
    expect(await callTimes(7, 503)).toMatchObject({ first: { status: 503 }, state: 'open' });
    expect(requests).toBe(20);
  });

  it('closes the socket of a request that timed out', async () => {
    const { example, clock } = await bootExample(page, 'RatesClient');
    const arrived = new Promise<any>((resolve) => (reply = resolve));
    const call = example.latest();
    const closed = once(await arrived, 'close');
    await clock.advance(3000);
    await closed;

    reply = answer(200);
    await clock.advance(1000);
    expect(await call).toEqual({ EUR: 1.1 });
  });
});

it.each([
  ['a 200', 'p1', answer(200), 'paid', 1],
  ['a 402', 'p1', answer(402), 'not paid', 1],
  ['a 429', 'p1', answer(429), 'not paid', 4],
  ['a 409', 'p1', answer(409), 'unknown', 4],
  ['a 504', 'p1', answer(504), 'unknown', 4],
  ['a 504', '', answer(504), 'unknown', 1],
  ['a dropped connection', '', (response) => response.destroy(), 'unknown', 1],
])('the example of a payment, after %s with the key "%s"', async (_what, key, given, verdict, sent) => {
  reply = given;
  const booted = await bootExample('docs/payments.md', 'Payments');
  expect(await withoutWaits(booted, () => booted.example.pay(key, 100))).toBe(verdict);
  expect(requests).toBe(sent);
});

it('responses that whenResult retries away keep no socket', async () => {
  const closed: Promise<unknown>[] = [];
  reply = (response) => {
    closed.push(once(response, 'close'));
    response.writeHead(503).write('a body that never ends');
  };
  const retry = new RetryPolicy({ maxRetries: 5, delay: 0, whenResult: (response: any) => !response.ok });
  const last = await retry.execute(() => fetch(urlOfServer()));

  await Promise.all(closed.slice(0, 5));
  const { value } = await last.body!.getReader().read();
  expect(Buffer.from(value).toString()).toBe('a body that never ends');
});
