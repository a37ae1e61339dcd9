import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it, jest } from '@jest/globals';
import { Redis } from 'ioredis';
import pg from 'pg';
import { runCommand } from '../../libs/resilience/src/cli/command.js';
import { afterTest } from '../support/cleanup.js';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually, LONG_TEST_MS, startPostgres, startRedis } from '../support/servers.mjs';
import { bootPayments, clientOf, PAY } from './payments.js';

jest.setTimeout(LONG_TEST_MS);

function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'idempotency-'));
  afterTest(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

async function startReplica(url, runsFile, lease) {
  const child = fork('test/idempotency/fixtures/replica.mjs', [JSON.stringify({ url, runsFile, lease })], {
    execArgv: [],
  });
  afterTest(() => child.kill('SIGKILL'));
  const [address] = await once(child, 'message');
  const pay = (name, takes) => clientOf(address, name)('pay', { body: { name, takes } });
  return { child, pay };
}

async function whyNotReady(url): Promise<string | undefined> {
  const { error }: any = await (await fetch(`${url}/health/ready`)).json();
  return error.idempotencyStore?.reason;
}

async function keysInPostgres(url): Promise<string[]> {
  const client = new pg.Client(url);
  await client.connect();
  const { rows } = await client.query('SELECT id FROM idempotency_key').finally(() => client.end());
  return rows.map(({ id }) => id);
}

function keysInRedis(url): Promise<string[]> {
  const client = new Redis(url);
  return client.keys('*').finally(() => client.disconnect());
}

for (const [kind, start, storedKeys] of [
  ['postgres', startPostgres, keysInPostgres],
  ['redis', startRedis, keysInRedis],
] as const) {
  describeWith(kind, `idempotency keys on ${kind}`, () => {
    let server;
    beforeAll(async () => void (server = await start()));

    async function bootBehindRelay() {
      const relay = await startRelay(server.url);
      afterTest(() => relay.close());
      const booted = await bootPayments({ url: relay.url, lease: '1s' });
      await booted.post(PAY, { key: crypto.randomUUID() });
      booted.bank.runs = 0;
      return { ...booted, relay };
    }

    it('hold across two replicas: for 50 repeats at once, and through a kill -9 in the handler', async () => {
      const runsFile = join(tempFolder(), 'runs');
      const runs = () => readFileSync(runsFile, 'utf8').trim().split('\n');
      // Only the one that is killed has a lease that a stall could outlast.
      const starting = ['2s', '1m', '1m'].map((lease) => startReplica(server.url, runsFile, lease));
      const [doomed, ...replicas] = await Promise.all(starting);
      const [survivor] = replicas;

      const answers = await Promise.all(
        Array.from({ length: 50 }, (_, index) => replicas[index % 2].pay('burst', 100)),
      );
      const paid = answers.filter(({ status }) => status !== 409);
      expect(paid.filter(({ isReplayed }) => !isReplayed)).toHaveLength(1);
      expect(new Set([...paid, await survivor.pay('burst', 100)].map(({ text }) => text)).size).toBe(1);

      void doomed.pay('killed', 60_000).catch(() => {});
      await eventually(() => runs().includes('killed'));
      await sleep(2500);
      // The first lease is over, so only a renewal can give this.
      await eventually(async () => expect((await survivor.pay('killed', 60_000)).status).toBe(409));
      doomed.child.kill('SIGKILL');

      await eventually(async () => {
        const { status, text, header } = await survivor.pay('killed', 60_000);
        expect([status, text, header('x-should-retry')]).toEqual([500, expect.stringContaining('is unknown'), 'false']);
      });
      expect(runs()).toEqual(['burst', 'killed']);
    });

    it('are free again `keep` after their answer, and never under a handler that runs', async () => {
      const { post, bank } = await bootPayments({ url: server.url, keep: 200, lease: '1m' });
      const release = bank.hold();
      const first = post();
      await eventually(() => bank.runs === 1);
      await sleep(300);
      expect((await post()).status).toBe(409);

      release();
      await first;

      await eventually(async () => expect(await post(PAY, { body: { cents: 5 } })).toMatchObject({ text: '{"id":2}' }));
    });

    it('give 503 while the store is down, and an answer from that time reaches it afterwards', async () => {
      const { post, bank, logs } = await bootPayments({ url: server.url, lease: '1s' });
      const release = bank.hold();
      const first = post();
      await eventually(() => bank.runs === 1);

      await server.stop();
      release();
      expect((await first).status).toBe(201);
      expect([(await post(PAY, { key: 'in-outage' })).status, bank.runs]).toEqual([503, 1]);
      await server.start();

      await eventually(async () => expect(await post()).toMatchObject({ text: '{"id":1}', isReplayed: 'true' }));
      expect(logs).toContainEqual(expect.stringContaining('error: Idempotent routes answer 503'));
    });

    it('are freed when the store granted one and its reply was lost', async () => {
      const { post, bank, relay } = await bootBehindRelay();
      relay.mute = true;
      const before = await storedKeys(server.url);
      const refused = post();
      await eventually(async () => (await storedKeys(server.url)).some((key) => !before.includes(key)));
      relay.mute = false;
      relay.reset();

      expect([(await refused).status, bank.runs]).toEqual([503, 0]);
      await eventually(async () => (await post()).status === 201);
      expect(bank.runs).toBe(1);
    });
  });
}

describeWith('postgres', 'the table of keys', () => {
  let server;
  beforeAll(async () => void (server = await startPostgres()));

  async function sql(text) {
    const client = new pg.Client(server.url);
    await client.connect();
    return client.query(text).finally(() => client.end());
  }

  it('takes two statements for a request, and one for a repeat', async () => {
    const { post } = await bootPayments({ url: server.url, lease: '5m' });
    await post(PAY, { key: 'warm' });
    const query = jest.spyOn(pg.Client.prototype, 'query');
    afterTest(() => query.mockRestore());
    const statements = () => query.mock.calls.filter(([{ text }]: any) => /^\s*(WITH|UPDATE)/.test(text)).length;

    await post();
    expect(statements()).toBe(2);
    await post();
    expect(statements()).toBe(3);
  });

  it("loses its expired rows, and holds no caller's id, key or request", async () => {
    await (await bootPayments({ url: server.url, schema: 'swept' })).post(PAY, { key: 'secret-key' });
    expect(JSON.stringify((await sql('TABLE swept.idempotency_key')).rows)).not.toMatch(/secret-key|shop|"ada"/);
    await sql(`INSERT INTO swept.idempotency_key SELECT n, '', '', NULL, now(), now() FROM generate_series(1, 2500) n`);

    await bootPayments({ url: server.url, schema: 'swept' });

    await eventually(async () => expect((await sql('TABLE swept.idempotency_key')).rowCount).toBe(1));
  });

  it('holds back an instance whose role cannot use it, until a DBA has migrated and granted', async () => {
    await sql(`CREATE ROLE app LOGIN PASSWORD 'app'`);
    const asApp = server.url.replace(/postgres:[\w-]+@/, 'app:app@');
    const { url, post } = await bootPayments({ url: asApp, lease: '1s', schema: 'keys' });
    await eventually(async () => expect(await whyNotReady(url)).toContain('keys.idempotency_key is missing'));

    const env = { RESILIENCE_IDEMPOTENCY_URL: server.url, RESILIENCE_IDEMPOTENCY_SCHEMA: 'keys' };
    expect(await runCommand(['migrate'], env)).toMatchObject({ exitCode: 0 });
    await sql('GRANT USAGE ON SCHEMA keys TO app; GRANT SELECT, INSERT ON keys.idempotency_key TO app');
    await eventually(async () => expect(await whyNotReady(url)).toContain('Grant this role UPDATE, DELETE'));
    expect((await post()).status).toBe(503);

    await sql('GRANT UPDATE, DELETE ON keys.idempotency_key TO app');
    await eventually(async () => (await whyNotReady(url)) === undefined);
    expect((await post()).status).toBe(201);
  });

  it("comes with the jobs' schema: at the first start, from migrate, and from its --sql", async () => {
    const { post, logs } = await bootPayments(undefined, { config: { jobs: { url: server.url } } });
    expect((await post()).status).toBe(201);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);

    await runCommand(['migrate'], { RESILIENCE_JOBS_URL: server.url, RESILIENCE_JOBS_SCHEMA: 'migrated' });
    const printed = await runCommand(['migrate', '--sql'], {
      RESILIENCE_JOBS_URL: server.url,
      RESILIENCE_JOBS_SCHEMA: 'printed',
    });
    await sql(printed.stdout);

    const { rows } = await sql(`SELECT schemaname FROM pg_tables WHERE tablename = 'idempotency_key'`);
    expect(rows.map(({ schemaname }) => schemaname)).toEqual(expect.arrayContaining(['bullmq', 'migrated', 'printed']));
  });

  it('is not created under migrate: false', async () => {
    const { url } = await bootPayments({ url: server.url, schema: 'untouched', migrate: false });
    await eventually(async () => expect(await whyNotReady(url)).toContain('migrate is false'));
  });
});

describeWith('redis', 'a Redis that evicts keys', () => {
  it('is refused for idempotency keys', async () => {
    const redis = await startRedis({ settings: { 'maxmemory-policy': 'volatile-lru' } });
    const { url, post } = await bootPayments({ url: redis.url });
    expect([(await post()).status, await whyNotReady(url)]).toEqual([503, expect.stringContaining('noeviction')]);
  });
});

it('the embedded store keeps idempotency keys', async () => {
  const jobs = { url: 'embedded', dataDir: withEmptyDatabase(tempFolder()) };
  const { app, post, bank } = await bootPayments(undefined, { config: { jobs } });
  await post();
  expect([(await post()).isReplayed, bank.runs]).toEqual(['true', 1]);
  await app.close();
});
