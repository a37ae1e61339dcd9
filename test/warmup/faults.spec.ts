import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { probe } from '../support/health.js';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually } from '../support/servers.mjs';
import { bootWarming } from './boot-warming.js';
import { PASSWORD, useDatabase } from './databases.js';
import { DRIVERS } from './drivers.js';

// Every other driver comes down to one of these pools.
const POOLS = { postgres: ['pg', 'TypeORM', 'Knex'], mariadb: ['mysql2/promise', 'Knex'] };

for (const kind of ['postgres', 'mariadb'] as const) {
  describeWith(kind, `faults in warming ${kind}`, () => {
    const database = useDatabase(kind);

    describe.each(POOLS[kind])('through %s', (driver) => {
      async function connect() {
        const account = await database.account();
        const relay = await startRelay(account.url);
        afterTest(relay.close);
        return { account, relay, db: await DRIVERS[kind][driver](relay.url) };
      }

      async function expectNotReady({ url, logs }) {
        const answer = await probe(url);
        expect([answer.code, (await probe(url, '/health/live')).code]).toEqual([503, 200]);
        expect(JSON.stringify([answer, logs])).not.toMatch(new RegExp(`${PASSWORD}|tenant\\d`));
      }

      /** A pool's `end` waits for what is checked out, so it would hang on a leak. */
      async function expectNoLeak({ app }, { db, relay }) {
        await app.close();
        await db.end();
        await eventually(() => expect(relay.open()).toBe(0));
      }

      it('a wrong password shows as the reason until it is mended', async () => {
        const setup = await connect();
        await setup.account.setPassword('rotated');
        const warming = await bootWarming(setup.db.providers);

        expect(await warming.failure()).toMatch(/password authentication failed|Access denied/);
        await expectNotReady(warming);

        await setup.account.setPassword(PASSWORD);
        await warming.ready();
        await expectNoLeak(warming, setup);
      });

      it('a server that accepts and never answers does not use up the pool', async () => {
        const setup = await connect();
        setup.relay.silent = true;
        const warming = await bootWarming(setup.db.providers, { timeout: '700ms' });

        expect(await warming.failure()).toBe('No answer within 700ms');
        await eventually(() => setup.relay.accepted > 10);
        await expectNotReady(warming);

        setup.relay.silent = false;
        await warming.ready();
        await expectNoLeak(warming, setup);
      });

      it('a server with too few free connections fails readiness, and the app can use those that it has', async () => {
        const setup = await connect();
        await setup.account.limit(3);
        const warming = await bootWarming(setup.db.providers);

        expect(await warming.failure()).toMatch(/too many connections|exceeded the/);
        await eventually(() => setup.db.query('SELECT 1'));
        await expectNotReady(warming);

        await setup.account.limit(20);
        await warming.ready();
        await expectNoLeak(warming, setup);
      });

      it('a connection killed in mid-warmup fails that round, and the next one replaces it', async () => {
        const setup = await connect();
        const gate = await database.closeGate();
        const warming = await bootWarming(setup.db.providers, { query: gate.query, timeout: '1m' });
        await eventually(async () => (await setup.account.sleepers()).length === 5);
        const [killed] = await setup.account.sleepers();

        // No replacement can connect until the test has seen the failure.
        await setup.account.setPassword('rotated');
        await database.kill(killed);
        await eventually(async () => !(await setup.account.connections()).includes(killed));
        await gate.open();

        await warming.failure();
        await expectNotReady(warming);
        await setup.account.setPassword(PASSWORD);
        await warming.ready();
        expect(await setup.account.connections()).toHaveLength(5);
        expect(await setup.account.connections()).not.toContain(killed);
        await expectNoLeak(warming, setup);
      });

      it('connections that are still opening at the timeout are not leaked', async () => {
        const setup = await connect();
        setup.relay.delay = 1200;
        const warming = await bootWarming(setup.db.providers, { timeout: '100ms' });

        expect(await warming.failure()).toBe('No answer within 100ms');
        await expectNoLeak(warming, setup);
      });

      it('a warm connection that is lost later ends neither the process nor readiness', async () => {
        const setup = await connect();
        const warming = await bootWarming(setup.db.providers);
        await warming.ready();

        setup.relay.reset();

        await eventually(() => setup.db.query('SELECT 1'));
        expect((await probe(warming.url)).code).toBe(200);
        await expectNoLeak(warming, setup);
      });

      it.each(['connecting', 'querying'])(
        'a shutdown while %s lets go of everything and tries no more',
        async (phase) => {
          const setup = await connect();
          setup.relay.silent = phase === 'connecting';
          const warming = await bootWarming(setup.db.providers, { timeout: '10m', query: database.sleep(600) });
          if (phase === 'connecting') await eventually(() => setup.relay.open() === 5);
          else await eventually(async () => (await setup.account.sleepers()).length === 5);

          await expectNoLeak(warming, setup);
          await sleep(300);

          expect(setup.relay.accepted).toBe(5);
          expect(warming.logs.filter((line) => /warm/.test(line))).toEqual([]);
        },
      );
    });
  });
}
