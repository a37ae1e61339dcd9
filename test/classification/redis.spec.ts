import { beforeAll, it } from '@jest/globals';
import { Redis } from 'ioredis';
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
    await redis.ping();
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
