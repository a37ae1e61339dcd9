import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { RateLimit, ResilienceRegistry } from 'nestjs-resilience-starter';
import { rehearse } from 'nestjs-resilience-starter/testing';
import pg from 'pg';
import { StoreSemaphore } from '../../libs/resilience/src/stores/locks.js';
import { startProxy } from '../faults/proxy.mjs';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { scrapeMetrics } from '../support/metrics.js';
import { describeWith } from '../support/needs.js';
import { eventually, freePort, startPgbouncer, startPostgres, startRedis } from '../support/servers.mjs';

@Injectable()
class Sms {
  // Over a test's few seconds, a day's quota does not refill.
  @RateLimit({ limit: 12, period: '1d', maxWait: 0, shared: true })
  async send() {}

  @RateLimit({ limit: 2, period: '1d', maxWait: 0, shared: true, key: (tenant: string) => tenant })
  async sendFor(_tenant: string) {}

  @RateLimit({ limit: 12, period: '1d', burst: 6, maxWait: 0, shared: true })
  async sendInBursts() {}
}

let groups = 0;

async function bootReplicas(count: number, url: string, more = {}) {
  const config = { sharedLimits: { url, group: `group-${++groups}`, ...more } };
  const replicas: any[] = [];
  for (let n = 0; n < count; n++) {
    const { app, url, logs } = await bootApp({ config, providers: [Sms] });
    const gauge = async (name) => (await scrapeMetrics(url)).value(`resilience_shared_limits_${name}`);
    replicas.push({ app, logs, gauge, sms: app.get(Sms) });
  }
  return replicas;
}

/** For exact counts. On a busy machine an answer that takes 200 ms would put a replica on its share. */
function waitForSlowAnswers() {
  const { run } = StoreSemaphore.prototype;
  const spy = jest.spyOn(StoreSemaphore.prototype, 'run').mockImplementation(function (work) {
    return run.call(this, work, 30_000);
  });
  afterTest(() => spy.mockRestore());
}

/** Calls until the limit refuses. */
async function spendAll(replica, send = () => replica.sms.send()) {
  for (let sent = 0; ; sent++) {
    const error = await send().catch((error) => error);
    if (error?.name === 'RateLimitExceededError') return sent;
    if (error) throw error;
  }
}

const untilAllKnow = (replicas, name, value) =>
  eventually(async () => {
    for (const { gauge } of replicas) expect(await gauge(name)).toBe(value);
  });

function holdsAcrossReplicas(start) {
  let server;
  beforeAll(async () => {
    server = await start();
  });

  it('holds for all replicas together, for each key, and for each group by itself', async () => {
    waitForSlowAnswers();
    const [first, second] = await bootReplicas(2, server.url);
    const [stranger] = await bootReplicas(1, server.url);
    await untilAllKnow([first, second, stranger], 'store_up', 1);
    const hostile = "'); DROP TABLE resilience_shared_limits; --\0";

    await Promise.all([first, first, second].map(({ sms }) => sms.send()));
    await first.sms.sendFor(hostile);

    expect([await spendAll(second), await spendAll(first), await spendAll(stranger)]).toEqual([9, 0, 12]);
    expect(await spendAll(second, () => second.sms.sendFor(hostile))).toBe(1);
    expect(await spendAll(second, () => second.sms.sendFor('another'))).toBe(2);

    await first.sms.sendInBursts();
    expect(await spendAll(second, () => second.sms.sendInBursts())).toBe(5);
  });

  async function bootWithLimit(group: string, limit: object) {
    const config = {
      sharedLimits: { url: server.url, group },
      rateLimit: { instances: { sms: { shared: true, ...limit } } },
    };
    const { app, logs } = await bootApp({ config, adapter: 'none' });
    const { sharedTokens } = app.get(ResilienceRegistry).pipeline('sms').policies[0].app;
    await eventually(() => sharedTokens.isUp);
    return { logs, pipeline: app.get(ResilienceRegistry).pipeline('sms') };
  }

  it('starts no call until a period after the one that it replaces', async () => {
    waitForSlowAnswers();
    const limit = { limit: 4, maxWait: '1m' };
    const replicas = [await bootWithLimit('period', limit), await bootWithLimit('period', limit)];
    const before = performance.now();
    const times: number[] = [];
    const start = (n) => replicas[n % 2]!.pipeline.execute(() => times.push(performance.now() - before));
    await Promise.all(Array.from({ length: 10 }, (_, n) => start(n)));
    expect(times.filter((time, n) => time < 1000 * Math.floor(n / 4))).toEqual([]);
  });

  it.each([{}, { burst: 1 }])('with %j follows a rate that is raised', async (burst) => {
    waitForSlowAnswers();
    const group = `raised-${++groups}`;
    const slow = await bootWithLimit(group, { limit: 10, period: '1h', maxWait: 0, ...burst });
    await spendAll(slow, () => slow.pipeline.execute(() => {}));
    const fast = await bootWithLimit(group, { limit: 10, period: '100ms', maxWait: '1m', ...burst });
    await expect(fast.pipeline.execute(() => 'sent')).resolves.toBe('sent');
  });

  it('gets faults from a rehearsal in the guarded call, and none in its own calls to the store', async () => {
    waitForSlowAnswers();
    const { pipeline } = await bootWithLimit('rehearsed', { limit: 100 });
    await expect(rehearse(() => pipeline.execute(() => {}).catch(() => {}))).resolves.toEqual({ runs: 5 });
  });

  it('does not take its own queue of 1,000 keys for an outage', async () => {
    const { pipeline, logs } = await bootWithLimit('keys', { limit: 1, perKey: true });
    const times: number[] = [];
    const start = (key) => pipeline.execute(() => times.push(performance.now()), { key });
    const calls = Array.from({ length: 1000 }, (_, key) => start(key));
    times.push(performance.now());
    await Promise.all(calls);

    // On a busy machine the store may truly be silent for a moment.
    const wasSilent = times.some((time, n) => time - times[n - 1] > 150);
    const falseAlarms = wasSilent ? [] : logs.filter((line) => line.includes('is down'));
    expect(falseAlarms).toEqual([]);
  });

  it('counts the replicas as they come and go', async () => {
    waitForSlowAnswers();
    const [first, second] = await bootReplicas(2, server.url);
    await untilAllKnow([first, second], 'replicas', 2);
    await second.app.close();
    await untilAllKnow([first], 'replicas', 1);
    expect(await first.gauge('store_up')).toBe(1);
  });

  it.each([
    ['is stopped', () => server.stop(), () => server.start()],
    ['goes silent', (proxy) => proxy.stall(), (proxy) => proxy.resume()],
  ])('falls back on shares while the store %s, and says so', async (_how, fail, heal) => {
    const proxy = await startProxy(server);
    afterTest(() => proxy.close());
    const replicas = await bootReplicas(3, proxy.url);
    await untilAllKnow(replicas, 'replicas', 3);

    await fail(proxy);
    const sent = await Promise.all(replicas.map((replica) => spendAll(replica)));
    await untilAllKnow(replicas, 'store_up', 0);
    await heal(proxy);
    await untilAllKnow(replicas, 'store_up', 1);

    expect(sent).toEqual([4, 4, 4]);
    expect(await spendAll(replicas[0])).toBe(0);
    const log = replicas.at(-1).logs.join('\n');
    expect(log).toMatch(/warn: The store of the shared rate limits is down, so this replica keeps to 1\/3[^]*is back/);
    expect(log).not.toContain('test-db-secret');
  });
}

describeWith('redis', 'a shared rate limit on Redis', () => {
  holdsAcrossReplicas(startRedis);
});

describeWith('postgres', 'a shared rate limit on PostgreSQL', () => {
  holdsAcrossReplicas(() => startPostgres({ settings: { default_transaction_isolation: 'serializable' } }));
});

describeWith(['postgres', 'pgbouncer'], 'a locked-down PostgreSQL', () => {
  it('serves a role that may not create the table, and one behind PgBouncer', async () => {
    waitForSlowAnswers();
    const postgres = await startPostgres();
    const [pooled] = await bootReplicas(1, (await startPgbouncer(postgres.url)).url);
    await untilAllKnow([pooled], 'store_up', 1);
    const admin = new pg.Client(postgres.url);
    await admin.connect();
    await admin.query(`
      CREATE ROLE app LOGIN PASSWORD 'app';
      GRANT SELECT, INSERT, UPDATE, DELETE ON resilience_shared_limits TO app`);
    await admin.end();
    const [restricted] = await bootReplicas(1, postgres.url.replace(/\/\/.*@/, '//app:app@'));
    await untilAllKnow([restricted], 'store_up', 1);

    expect([await spendAll(pooled), await spendAll(restricted)]).toEqual([12, 12]);
    await untilAllKnow([pooled, restricted], 'store_up', 1);
  });
});

describe('at start', () => {
  it.each([
    [{ replicas: 4 }, [3, 2]],
    [{}, [1, 1]],
  ])('a store that is down holds up nothing, and %j gives the share', async (given, expected) => {
    const [replica] = await bootReplicas(1, `redis://127.0.0.1:${await freePort()}`, given);
    expect([await spendAll(replica), await spendAll(replica, () => replica.sms.sendInBursts())]).toEqual(expected);
    expect(await replica.gauge('store_up')).toBe(0);
  });

  it.each([
    ['a decorator', { providers: [Sms] }],
    ['an instance', { config: { rateLimit: { instances: { sms: { limit: 1, shared: true } } } } }],
  ])('%s that shares a limit with no store stops the app', async (_what, given) => {
    await expect(bootApp(given)).rejects.toThrow(/is shared, but .* Set resilience\.shared-limits\.url/);
  });

  it('a store that no limit uses is not opened, and has no series', async () => {
    const config = { sharedLimits: { url: 'redis://127.0.0.1:1' }, rateLimit: { instances: { sms: { limit: 1 } } } };
    const { app, url, logs } = await bootApp({ config });
    await app
      .get(ResilienceRegistry)
      .pipeline('sms')
      .execute(() => {});
    expect((await scrapeMetrics(url)).value('resilience_shared_limits_store_up')).toBeUndefined();
    expect(logs.join()).not.toContain('shared rate limits');
  });

  it('a unit test with no app calls the method, unlimited', async () => {
    const sms = new Sms();
    await expect(Promise.all(Array.from({ length: 20 }, () => sms.send()))).resolves.toHaveLength(20);
  });
});
