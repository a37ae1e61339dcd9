import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { classify, createPipeline, PermanentError } from 'nestjs-resilience-starter';
import { captureWarnings, throwing } from '../support/harness.js';
import { bootClient, failureOf } from '../support/http-client.js';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/servers.mjs';

const loseReply = (response) => response.destroy();
const answer = (status, headers?) => (response) => response.writeHead(status, headers).end();
const hang = () => {};

/** A provider that gives these replies in turn, and then the last for good. */
async function bootProvider(replies, settings = {}) {
  const provider = await serve(async (request, response) => {
    const reply = replies[Math.min(provider.requests.length, replies.length) - 1];
    await text(request);
    reply(response);
  });
  const http = await bootClient({ baseUrl: provider.url, ...settings });
  const charge = async (init = {}) => (await http.fetch('/charges', { method: 'POST', body: '100', ...init })).text();
  return { charge, requests: provider.requests, warnings: captureWarnings() };
}

const withKey = (key) => ({ headers: { 'Idempotency-Key': key } });
const retried = (work) => createPipeline({ name: 'pay', retry: { delay: 0 } }).execute(work);
const hedged = (work) => createPipeline({ name: 'pay', hedge: { delay: 20, budget: '100%' } }).execute(work);

describe('a request whose reply is lost', () => {
  it.each([
    ['a POST', {}, 1],
    ['a PATCH', { method: 'PATCH' }, 1],
    ['a PUT', { method: 'PUT' }, 4],
    ['a PUT that says idempotent: false', { method: 'PUT', idempotent: false }, 1],
    ['a POST that says idempotent: true', { idempotent: true }, 4],
    ['a POST with a key', withKey('payment-1'), 4],
    ['a POST with an empty key', withKey(''), 1],
  ])('is sent as often as is safe: %s', async (_what, init, times) => {
    const { charge, requests } = await bootProvider([loseReply]);
    const error = await failureOf(retried(() => charge(init)));
    expect([requests.length, classify(error).uncertain]).toEqual([times, true]);
  });

  it("is repeated when the client's settings say idempotent: true", async () => {
    const { charge, requests } = await bootProvider([loseReply], { idempotent: true });
    await failureOf(retried(charge));
    expect(requests).toHaveLength(4);
  });

  it('gets a warning with both ways out', async () => {
    const { charge, warnings } = await bootProvider([loseReply]);
    await failureOf(retried(charge));
    expect(warnings).toHaveLength(1);
    expect(warnings[0][0]).toMatch(/^pay is not retried, since a POST by .*"sms".*Idempotency-Key.*idempotent: true/);
  });

  it('is not sent again under a key that each attempt makes anew', async () => {
    const { charge, requests } = await bootProvider([loseReply]);
    const error = await failureOf(retried(() => charge(withKey(randomUUID()))));
    expect(error.message).toMatch(/under another Idempotency-Key/);
    expect([requests.length, classify(error).uncertain]).toEqual([1, true]);
  });

  it('is not sent under a new key by what the last attempt left running', async () => {
    const { charge, requests } = await bootProvider([loseReply]);
    let late: any;
    await failureOf(
      retried(({ attempt }) => {
        if (attempt === 1) return charge(withKey(randomUUID()));
        late = failureOf(sleep(10).then(() => charge(withKey(randomUUID()))));
        throw new PermanentError('Out of stock');
      }),
    );
    await late;
    expect(requests).toHaveLength(1);
  });

  it('is not answered by a fallback, even with a key', async () => {
    const { charge } = await bootProvider([loseReply]);
    const pipeline = createPipeline({ fallback: { handler: () => 'paid elsewhere' } });
    await expect(pipeline.execute(() => charge(withKey('payment-1')))).rejects.toThrow('fetch failed');
  });
});

it('a retry around a fallback does not repeat a POST with a key, which could then be paid elsewhere', async () => {
  const { charge, warnings } = await bootProvider([loseReply]);
  const circuitBreaker = { minimumNumberOfCalls: 1 };
  const payment = createPipeline({ circuitBreaker, fallback: { handler: () => 'paid elsewhere' } });
  await expect(retried(() => payment.execute(() => charge(withKey('payment-1'))))).rejects.toThrow('fetch failed');
  expect(warnings.at(-1)[0]).toMatch(/^pay is not retried.* Put the retry on the method that has the fallback/);
});

describe('a POST that had no effect', () => {
  it('is retried after a 429', async () => {
    const { charge, requests } = await bootProvider([answer(429), answer(200)]);
    await retried(charge);
    expect(requests).toHaveLength(2);
  });

  it('is retried after a refused connection, and is not uncertain', async () => {
    const { charge } = await bootProvider([], { baseUrl: `http://127.0.0.1:${await freePort()}` });
    let attempts = 0;
    const error = await failureOf(retried(() => (attempts++, charge())));
    expect([attempts, classify(error).uncertain]).toEqual([4, false]);
  });

  it('is not uncertain when it is declined', async () => {
    const { charge } = await bootProvider([answer(402)]);
    expect(classify(await failureOf(retried(charge))).uncertain).toBe(false);
  });
});

describe('a POST that was taken', () => {
  it('is not repeated when its body is cut off', async () => {
    const cutOff = (response) => response.writeHead(200).write('{', () => response.destroy());
    const { charge, requests } = await bootProvider([cutOff]);
    const error = await failureOf(retried(charge));
    expect([requests.length, classify(error).uncertain]).toEqual([1, true]);
  });

  it('is not sent again with a new key and a new reference, when the next line fails', async () => {
    const { charge, requests } = await bootProvider([answer(200)]);
    const pay = (reference) => charge({ ...withKey(reference), body: reference });
    const error = await failureOf(retried(() => pay(randomUUID()).then(throwing(new Error('No ledger')))));
    expect([requests.length, classify(error).uncertain]).toEqual([1, true]);
  });

  it('does not keep a loop from going on where it stopped', async () => {
    const { charge, requests } = await bootProvider([answer(200), loseReply, answer(200)]);
    const unpaid = ['a', 'b', 'c'];
    await retried(async () => {
      for (; unpaid.length > 0; unpaid.shift()) await charge({ ...withKey(unpaid[0]), body: unpaid[0] });
    });
    expect(requests.map(({ headers }) => headers['idempotency-key'])).toEqual(['a', 'b', 'b', 'c']);
  });

  it('is uncertain when its receipt page answers 401', async () => {
    const { charge } = await bootProvider([answer(303, { location: '/receipt' }), answer(401)]);
    const error = await failureOf(retried(charge));
    expect([error.status, classify(error).uncertain]).toEqual([401, true]);
  });

  it("is not repeated when its receipt's host refuses the connection", async () => {
    const location = `http://127.0.0.1:${await freePort()}/receipt`;
    const { charge, requests } = await bootProvider([answer(303, { location })]);
    const error = await failureOf(retried(charge));
    expect([requests.length, classify(error).uncertain]).toEqual([1, true]);
  });

  it('is asked for again with its key while the provider answers 409', async () => {
    const { charge, requests } = await bootProvider([loseReply, answer(409), answer(200)]);
    await retried(() => charge(withKey('payment-1')));
    expect(requests).toHaveLength(3);
  });

  it.each([409, 401])('stays uncertain when the retries with its key end in a %d', async (status) => {
    const { charge } = await bootProvider([loseReply, answer(status)]);
    const error = await failureOf(retried(() => charge(withKey('payment-1'))));
    expect([error.status, classify(error).uncertain]).toEqual([status, true]);
  });
});

describe('a slow POST', () => {
  it('is not hedged', async () => {
    const { charge, requests } = await bootProvider([(response) => setTimeout(() => response.end(), 150)]);
    await hedged(charge);
    expect(requests).toHaveLength(1);
  });

  it('is hedged with its key', async () => {
    const { charge, requests } = await bootProvider([hang, answer(200)]);
    await hedged(() => charge(withKey('payment-1')));
    expect(requests.map(({ headers }) => headers['idempotency-key'])).toEqual(['payment-1', 'payment-1']);
  });
});
