import { beforeAll, describe, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually, freePort, startRedis } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT, NEITHER, SAFE_TO_RETRY } from './outcomes.js';

function open(url, options = {}) {
  const redis = new Redis(url, options).on('error', () => {});
  afterTest(() => redis.disconnect());
  return redis;
}

async function openNodeRedis(url, options = {}) {
  const redis = createClient({ url, ...options }).on('error', () => {});
  afterTest(() => redis.isOpen && redis.destroy());
  return redis.connect();
}

describeWith('redis', 'the errors of ioredis', () => {
  let server;
  beforeAll(async () => {
    server = await startRedis();
  });

  it('a command that is refused for want of a connection was not sent', async () => {
    const redis = open(`redis://127.0.0.1:${await freePort()}`, { enableOfflineQueue: false });

    await expectFailure(redis.incr('refused'), SAFE_TO_RETRY);
  });

  // ioredis gives the same errors for a command that it never sent and for one whose reply was lost.
  it.each([
    ['gives up reconnecting', { retryStrategy: () => null }],
    ['runs out of retries', { maxRetriesPerRequest: 0 }],
    ['times the command out', { commandTimeout: 1000 }],
  ])('a charge is in doubt when ioredis %s', async (key, options) => {
    await expectFailure(open(`redis://127.0.0.1:${await freePort()}`, options).incr(key), IN_DOUBT);

    const relay = await startRelay(server.url);
    afterTest(relay.close);
    const [redis, observer] = [open(relay.url, options), open(server.url)];
    await eventually(() => redis.ping());
    relay.mute = true;
    const failed = expectFailure(redis.incr(key), IN_DOUBT);
    await eventually(async () => (await observer.get(key)) === '1');
    await relay.close();

    await failed;
  });

  it('a wrong command is neither transient nor permanent', async () => {
    const redis = open(server.url);
    await redis.set('text', 'a');

    await expectFailure(redis.incr('text'), NEITHER);
  });
});

describeWith('redis', 'the errors of node-redis', () => {
  let server;
  beforeAll(async () => {
    server = await startRedis();
  });

  it('a refused connection is safe to retry', async () => {
    const closed = `redis://127.0.0.1:${await freePort()}`;

    await expectFailure(openNodeRedis(closed, { socket: { reconnectStrategy: false } }), SAFE_TO_RETRY);
  });

  it.each([
    ['reconnects', { disableOfflineQueue: true }],
    ['gives up', { socket: { reconnectStrategy: false } }],
  ])('a charge whose reply is lost is in doubt, and the next is not sent, when it %s', async (key, options) => {
    const relay = await startRelay(server.url);
    afterTest(relay.close);
    const [redis, observer] = [await openNodeRedis(relay.url, options), open(server.url)];
    relay.mute = true;
    const failed = expectFailure(redis.incr(key), IN_DOUBT);
    await eventually(async () => (await observer.get(key)) === '1');

    await relay.close();

    await failed;
    await expectFailure(redis.incr(key), SAFE_TO_RETRY);
    expect(await observer.get(key)).toBe('1');
  });

  it('a transaction whose watched key changed had no effect', async () => {
    const [redis, other] = [await openNodeRedis(server.url), open(server.url)];
    await redis.watch('watched');
    await other.set('watched', '10');

    await expectFailure(redis.multi().incr('watched').exec(), SAFE_TO_RETRY);

    expect(await other.get('watched')).toBe('10');
  });
});

describeWith('redis', 'a Redis that cannot take a write just now', () => {
  async function start(settings?) {
    const server = await startRedis({ settings });
    afterTest(server.close);
    return { server, admin: open(server.url) };
  }

  describe.each([
    ['ioredis', (url) => open(url, { enableReadyCheck: false })],
    ['node-redis', openNodeRedis],
  ])('through %s', (_name, connect: any) => {
    async function expectTurnedAway(url, reply) {
      const redis = await connect(url);
      await expect(redis.incr('charges')).rejects.toThrow(reply);
      await expectFailure(redis.incr('charges'), SAFE_TO_RETRY);
      return redis;
    }

    it('is safe to retry when it has become a replica, in a transaction too', async () => {
      const { server, admin } = await start();
      await admin.replicaof('127.0.0.1', await freePort());

      const redis = await expectTurnedAway(server.url, 'READONLY');
      await expectFailure(redis.multi().incr('charges').exec(), SAFE_TO_RETRY);

      expect(await admin.dbsize()).toBe(0);
    });

    it('is safe to retry while its cluster is down', async () => {
      const { server, admin } = await start({ 'cluster-enabled': 'yes', 'cluster-port': await freePort() });

      await expectTurnedAway(server.url, 'CLUSTERDOWN');

      expect(await admin.dbsize()).toBe(0);
    });

    it('is safe to retry while it loads its data', async () => {
      const { server, admin } = await start({
        'enable-debug-command': 'yes',
        'key-load-delay': 20_000,
        'loading-process-events-interval-bytes': 1024,
        rdbcompression: 'no',
      });
      await admin.call('DEBUG', 'POPULATE', 5000, 'key', 1024);
      await admin.save();
      admin.call('DEBUG', 'RELOAD', 'NOSAVE').catch(() => {});
      const observer = open(server.url, { enableReadyCheck: false });
      await eventually(async () => (await observer.info('persistence')).includes('\nloading:1'));

      await expectTurnedAway(server.url, 'LOADING');

      await observer.config('SET', 'key-load-delay', 0);
      await eventually(async () => expect(await observer.exists('charges')).toBe(0));
    });
  });
});
