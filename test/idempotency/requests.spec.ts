import { once } from 'node:events';
import { request } from 'node:http';
import { connect, constants } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, HttpException, Injectable, HostParam, Post, Sse } from '@nestjs/common';
import { Idempotent } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { scrapeMetrics } from '../support/metrics.js';
import { describeWith } from '../support/needs.js';
import { eventually, startRedis } from '../support/servers.mjs';
import { bootPayments, PAY, Payments, Bank, waiting } from './payments.js';

const fail = (error) => () => Promise.reject(error);
const declined = () => new HttpException('Declined', 402);
const lostReply = () => Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });

describeWith('redis', 'an idempotent route', () => {
  let redis;
  beforeAll(async () => void (redis = await startRedis()));

  describe.each(['express', 'fastify'])('on %s', (adapter) => {
    const boot = (settings = {}) => bootPayments({ url: redis.url, ...settings }, { adapter });

    it("gives a repeat the first answer's status, body and Location, and no cookie", async () => {
      const { post, bank, url } = await boot();

      const first = await post(PAY, { key: `${adapter}-1` });
      const repeat = await post(PAY, { key: `"${adapter}-1"`, body: { to: 'shop', cents: 100 } });

      for (const { status, text, header } of [first, repeat]) {
        expect([status, text, header('location')]).toEqual([201, '{"id":1}', '/payments/1']);
        expect(header('content-type')).toBe('application/json; charset=utf-8');
      }
      expect([first.isReplayed, repeat.isReplayed, repeat.header('set-cookie'), bank.runs]).toEqual([
        null,
        'true',
        null,
        1,
      ]);
      const { value } = await scrapeMetrics(url);
      const counted = (outcome) => value('resilience_idempotent_requests_total', { handler: 'Payments.pay', outcome });
      expect(['ran', 'replayed', 'unknown'].map(counted)).toEqual([1, 1, 0]);
    });

    it("replays what the app's interceptors made of the result, and what a handler sent by hand", async () => {
      const { post, bank } = await boot();
      bank.work = () => ({ id: 7, card: '4242' });

      await Promise.all([post('refunds'), post('by-hand')]);

      expect(await post('refunds')).toMatchObject({ status: 202, text: '{"data":{"id":7}}', isReplayed: 'true' });
      expect(await post('by-hand')).toMatchObject({ bytes: Buffer.from([0, 255, 137]), isReplayed: 'true' });
      expect(bank.runs).toBe(2);
    });

    it('replays an empty answer', async () => {
      const { post, bank } = await boot();
      bank.work = () => undefined;
      await post();
      expect(await post()).toMatchObject({ status: 201, text: '', isReplayed: 'true' });
    });

    it('keeps callers apart, and asks the guards before a replay', async () => {
      const { post } = await boot();
      await post();

      expect(await post(PAY, { headers: { 'x-customer': 'bob' } })).toMatchObject({
        text: '{"id":2}',
        isReplayed: null,
      });
      expect((await post(PAY, { headers: { 'x-signed-out': 'yes' } })).status).toBe(403);
      expect((await post(PAY, { headers: { 'x-customer': '' } })).status).toBe(400);
    });

    it('keeps apart the tenants that a host name tells apart', async () => {
      @Controller({ host: ':tenant.bank.test' })
      class Tenants {
        @Post()
        @Idempotent({ scope: 'global' })
        pay(@HostParam('tenant') tenant) {
          return tenant;
        }
      }
      const { url } = await bootApp({ adapter, controllers: [Tenants], config: { idempotency: { url: redis.url } } });
      async function payAt(host) {
        const sent = request(url, { method: 'POST', headers: { host, 'idempotency-key': adapter } }).end();
        const [response] = await once(sent, 'response');
        return String(await response.toArray());
      }

      expect([await payAt('north.bank.test'), await payAt('south.bank.test')]).toEqual(['north', 'south']);
    });

    it('answers 422 when the body, the path or the query differs', async () => {
      const { post, bank } = await boot();
      await post();

      const others = [post(PAY, { body: { cents: 101 } }), post('accounts/2/payments'), post(`${PAY}?fee=0`)];

      expect((await Promise.all(others)).map(({ status }) => status)).toEqual([422, 422, 422]);
      expect(bank.runs).toBe(1);
    });

    it('refuses a key that is missing, empty or too long, unless the route needs none', async () => {
      const { post, bank } = await boot();

      for (const key of [null, '', '""', 'k'.repeat(256)]) expect((await post(PAY, { key })).status).toBe(400);
      expect(bank.runs).toBe(0);

      await post('refunds', { key: null });
      expect(await post('refunds', { key: null })).toMatchObject({ status: 202, text: '{"data":{"id":2}}' });
    });

    it('refuses a body that it cannot compare', async () => {
      const { post, bank } = await boot();
      for (const type of ['application/pdf', 'multipart/form-data; boundary=x']) {
        expect((await post(PAY, { body: 'scan', headers: { 'content-type': type } })).status).toBe(415);
      }
      expect(bank.runs).toBe(0);
    });

    it('answers 409 while the first runs, and stores the answer of a caller that has gone', async () => {
      const { post, bank } = await boot();
      const release = bank.hold();
      const caller = new AbortController();
      const first = post(PAY, { signal: caller.signal }).catch(() => {});
      await eventually(() => bank.runs === 1);
      caller.abort();
      await first;

      expect((await post()).status).toBe(409);
      release();

      await eventually(async () => expect(await post()).toMatchObject({ text: '{"id":1}', isReplayed: 'true' }));
    });

    it.each([
      ['a stream', 'statement', 'onetwo'],
      ['too large', PAY, 'x'.repeat(1024 * 1024 + 1)],
    ])('does not run again for an answer that was %s', async (_title, path, text) => {
      const { post, bank } = await boot();
      bank.work = () => text;

      expect((await post(path)).text === text).toBe(true);
      const repeat = await post(path);

      expect([repeat.status, repeat.header('x-should-retry'), bank.runs]).toEqual([500, 'false', 1]);
      expect(repeat.text).toContain('was answered with 201, and that answer was not kept');
    });

    it('stores a failure, since the handler may have done something before it', async () => {
      const { post, bank } = await boot();
      bank.work = fail(declined());

      const first = await post();
      const repeat = await post();

      expect(repeat).toMatchObject({ status: 402, text: first.text, isReplayed: 'true' });
      expect([repeat.header('x-should-retry'), bank.runs]).toEqual(['false', 1]);
    });

    it('frees the key when a pipe refuses the request', async () => {
      const { post } = await boot();
      expect((await post(PAY, { body: { cents: -1 } })).status).toBe(400);
      expect(await post()).toMatchObject({ status: 201, isReplayed: null });
    });
  });

  describe('after a failure', () => {
    const boot = (settings = {}) => bootPayments({ url: redis.url, ...settings });

    it.each<[string, (bank: Bank) => Promise<unknown>, number]>([
      ['its marked call was declined', (bank) => bank.charge(fail(declined())), 2],
      ['its marked call lost its reply', (bank) => bank.charge(fail(lostReply())), 1],
      ['it threw after its marked call', (bank) => bank.charge(() => 'paid').then(fail(declined())), 1],
      [
        'it hid that its marked call lost its reply',
        (bank) => bank.charge(fail(lostReply())).catch(fail(declined())),
        1,
      ],
      ['its marked call still runs', (bank) => Promise.all([bank.charge(() => sleep(200)), fail(declined())()]), 1],
    ])('runs again only if nothing can have happened: %s', async (_title, work, runs) => {
      const { post, bank } = await boot();
      bank.work = () => work(bank);
      await post();
      await post();
      expect(bank.runs).toBe(runs);
    });

    it('lets nothing that the first run left behind make the payment too', async () => {
      const { post, bank } = await boot();
      let late!: Promise<unknown>;
      bank.work = () => {
        late = sleep(50).then(() => bank.charge(() => 'paid').catch((error) => error.message));
        return bank.charge(fail(declined()));
      };
      await post();
      expect(await late).toContain('was not called');
    });

    it.each(['limited-outside', 'limited-inside'])(
      "frees the key when the handler's own limit refuses: %s",
      async (path) => {
        const { post } = await boot();
        await post(path, { key: `first-${path}` });

        expect((await post(path)).status).toBe(503);
        expect(await post(path)).toMatchObject({ status: 503, isReplayed: null });
        expect((await post(path, { key: `first-${path}` })).isReplayed).toBe('true');
      },
    );

    it("keeps the key when the app's interceptor gives up on a handler that runs", async () => {
      const { post, bank } = await boot();
      const release = bank.hold();
      await post('impatient');
      release();
      expect([(await post('impatient')).isReplayed, bank.runs]).toEqual(['true', 1]);
    });

    it('does not begin a handler whose key has been freed meanwhile', async () => {
      const { post, bank } = await boot();
      await post('impatient', { body: { slowPipe: true } });
      await sleep(300);
      expect(bank.runs).toBe(0);
    });

    it('keeps the key when an interceptor has lost the async context', async () => {
      const { post, bank } = await boot();
      bank.work = fail(declined());
      await post('queued');
      expect([(await post('queued')).isReplayed, bank.runs]).toEqual(['true', 1]);
    });

    it.each(['first-in-turn', null])(
      'keeps the key when an interceptor has run the handler in the context of a request with the key %s',
      async (key) => {
        const { post, bank } = await boot();
        bank.work = fail(declined());
        const release = bank.hold();
        const first = post('in-turn', { key });
        await eventually(() => bank.runs === 1);
        const second = post('in-turn');
        await eventually(() => waiting.length === 2);
        release();
        await Promise.all([first, second]);

        expect([(await post('in-turn')).isReplayed, bank.runs]).toEqual(['true', 2]);
      },
    );

    it('calls the outcome unknown when the handler never answers', async () => {
      const { post, bank, logs } = await boot({ lease: '1s' });
      const caller = new AbortController();
      void post('silent', { signal: caller.signal }).catch(() => {});
      await eventually(() => bank.runs === 1);
      caller.abort();

      await eventually(async () => expect((await post('silent')).text).toContain('is unknown'));
      expect(logs).toContainEqual(
        expect.stringMatching(/^warn: Payments.silent: .* Idempotency-Key "[\w-]+" is unknown/),
      );
    });
  });

  describe('frees the key of a request whose deadline passes', () => {
    const config = { propagation: { enabled: true } };
    const hurried = { headers: { 'x-request-timeout-ms': '300' } };

    it("in the queue of the handler's limit", async () => {
      const { post, bank } = await bootPayments({ url: redis.url }, { config });
      const release = bank.hold();
      const first = post('one-slot', { key: 'holds-the-slot' });
      await eventually(() => bank.runs === 1);

      const expired = await post('one-slot', hurried);
      release();
      await first;

      expect([expired.status, expired.header('x-request-handled')]).toEqual([504, 'no']);
      expect(await post('one-slot')).toMatchObject({ status: 201, isReplayed: null });
    });

    it('while it gets its key', async () => {
      const { post } = await bootPayments({ url: redis.url }, { config });

      const expired = await post(PAY, { headers: { ...hurried.headers, 'x-slow-scope': 'yes' } });

      expect([expired.status, expired.header('x-request-handled')]).toEqual([504, 'no']);
      expect(await post()).toMatchObject({ text: '{"id":1}', isReplayed: null });
    });
  });

  it('stores the answer of a caller that has reset its HTTP/2 stream', async () => {
    const { url, bank } = await bootPayments({ url: redis.url }, { adapter: 'http2' });
    const session = connect(url);
    afterTest(() => session.destroy());
    const headers = { ':method': 'POST', ':path': `/${PAY}`, 'x-customer': 'ada', 'idempotency-key': 'reset' };
    const send = () => session.request(headers).end();
    const repeat = async () => String(await send().toArray());
    const release = bank.hold();
    const first = send();
    await eventually(() => bank.runs === 1);

    first.close(constants.NGHTTP2_CANCEL);
    await sleep(100);
    const meanwhile = await repeat();
    release();

    expect(meanwhile).toContain('still running');
    await eventually(async () => expect(await repeat()).toBe('{"id":1}'));
  });

  it('stores the answer of a request that a shutdown waited for', async () => {
    const [leaving, staying] = [await bootPayments({ url: redis.url }), await bootPayments({ url: redis.url })];
    const release = leaving.bank.hold();
    const first = leaving.post(PAY, { key: 'at-shutdown' });
    await eventually(() => leaving.bank.runs === 1);

    const closing = leaving.app.close();
    await sleep(100);
    release();
    await Promise.all([first, closing]);

    expect((await staying.post(PAY, { key: 'at-shutdown' })).isReplayed).toBe('true');
  });

  it('shares no key with another service', async () => {
    for (const serviceName of ['cards', 'loans']) {
      const { post } = await bootPayments({ url: redis.url }, { config: { serviceName } });
      expect((await post(PAY, { key: 'same' })).isReplayed).toBeNull();
    }
  });
});

describe('@Idempotent', () => {
  it('needs a scope, and goes once on a method', () => {
    expect(() => Idempotent({} as any)).toThrow('@Idempotent needs a scope');
    const decorate = Idempotent({ scope: 'global' }) as any;
    const pay = Object.getOwnPropertyDescriptor(Payments.prototype, 'pay');
    expect(() => decorate(Payments.prototype, 'field')).toThrow('goes on a method');
    expect(() => decorate(Payments.prototype, 'pay', pay)).toThrow('Payments.pay has @Idempotent twice');
  });

  it('stops the start when there is no store', async () => {
    await expect(bootPayments(undefined)).rejects.toThrow('Payments.pay is @Idempotent, but there is no store');
  });

  it('stops the start when a decorator above it hides it', async () => {
    function logged(_target, _key, descriptor) {
      const method = descriptor.value;
      descriptor.value = function (...args) {
        return method.apply(this, args);
      };
    }
    @Controller()
    class Cards {
      @Post()
      @logged
      @Idempotent({ scope: 'global' })
      charge() {}
    }
    await expect(bootApp({ controllers: [Cards] })).rejects.toThrow('Cards.charge has a decorator that hides');
  });

  it('stops the start where it would protect nothing', async () => {
    @Injectable()
    class Cards {
      @Idempotent({ scope: 'global' })
      charge() {}
    }
    @Controller()
    class Feed {
      @Sse()
      @Idempotent({ scope: 'global' })
      live() {}
    }
    await expect(bootApp({ providers: [Cards] })).rejects.toThrow('Cards.charge is @Idempotent, which is only for');
    await expect(bootApp({ controllers: [Feed] })).rejects.toThrow('Feed.live is @Idempotent, which is only for');
  });
});
