import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { Client } from 'pg';
import { Database } from '../../apps/clinic/src/database/database.js';
import { migrate } from '../../apps/clinic/src/database/migrations.js';
import { PostgresStore } from '../../apps/clinic/src/database/postgres.store.js';
import { RemindersRepository } from '../../apps/clinic/src/reminders/reminders.repository.js';
import {
  Clinic,
  ClinicApi,
  startClinic,
  startProvider,
  tally,
  tearDown,
  tempFolder,
} from '../../scripts/clinic/rig.mjs';
import { unpack } from '../release/archives.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, LONG_TEST_MS, LONG_WAIT_MS, startPostgres } from '../support/servers.mjs';
import { startBalancer } from './balancer.mjs';

jest.setTimeout(LONG_TEST_MS);

describeWith('postgres', 'the clinic on PostgreSQL', () => {
  let postgres;
  let provider;
  let env;
  beforeEach(async () => {
    [provider, postgres] = await Promise.all([startProvider(), startPostgres()]);
    env = { DATABASE_URL: postgres.url };
  });
  afterEach(async () => {
    await tearDown();
    await postgres.close();
  });

  async function query(sql) {
    const client = new Client(postgres.url);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  }

  it('is live but not ready until its database starts, and then has warm connections', async () => {
    // The worker's listening connection takes the queue's name, and would be counted with the pool's.
    env.RESILIENCE_JOBS_QUEUE = 'reminders';
    await postgres.stop();
    const clinic = await (await Clinic.create(provider, env)).start('/health/live');
    await eventually(async () => {
      const { status, body } = await clinic.get('/health/ready');
      expect([status, JSON.stringify(body)]).toEqual([503, expect.stringContaining('ECONNREFUSED')]);
    });
    expect(await clinic.get('/appointments')).toMatchObject({
      status: 503,
      body: { message: 'The database is unavailable.' },
    });

    await postgres.start();
    await eventually(async () => (await clinic.get('/health/ready')).status === 200, LONG_WAIT_MS);
    const connections = () => query(`SELECT pid FROM pg_stat_activity WHERE application_name = 'clinic' ORDER BY 1`);
    const warm = await connections();
    expect(warm.length).toBeGreaterThanOrEqual(5);
    const appointments = await Promise.all(Array.from({ length: 5 }, () => clinic.book()));
    expect(await connections()).toEqual(warm);

    expect((await clinic.remind(appointments[0]!)).status).toBe(202);
    await eventually(async () => (await clinic.statusOf(appointments[0]!)) === 'sent');
    expect(clinic.process.log).not.toContain(new URL(postgres.url).password);
  });

  it('runs each migration once, however many clinics start at once', async () => {
    const store = new PostgresStore(postgres.url);
    await Promise.all(Array.from({ length: 8 }, () => migrate(store))).finally(() => store.end());
    expect(await query('SELECT * FROM reminders JOIN appointments a ON a.id = appointment_id')).toEqual([]);
  });

  it('keeps track of a reminder that release 0.2.0 had moved and scheduled under a job id of its own', async () => {
    const folder = tempFolder();
    unpack('test/release/0.2.0/postgres.tar.xz', folder);
    execFileSync(findProgram('psql')!, ['--no-psqlrc', '--file=dump.sql', postgres.url], { cwd: folder });
    const [{ id }] = await query(`
      WITH moved AS (UPDATE appointments SET moved = true, remind_before_ms = 1 WHERE patient_name = 'Due' RETURNING id)
      UPDATE reminders SET send_at = '2200-01-14' FROM moved WHERE appointment_id = moved.id RETURNING reminders.id`);

    const store = new PostgresStore(postgres.url);
    const reminder = await new RemindersRepository(new Database(store)).get(id).finally(() => store.end());

    expect(reminder).toMatchObject({ jobId: `${id}-scheduled`, isWantedNow: false, wasTold: true });
  });

  it('keeps neither the job nor the reminder’s new state when their commit fails', async () => {
    const clinic = await startClinic(provider, env);
    const appointment = await clinic.book();
    await query(`
      CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
      CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON reminders INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION refuse()`);

    expect((await clinic.remind(appointment)).status).toBe(500);
    expect(await query('SELECT state FROM reminders')).toEqual([{ state: 'new' }]);
    expect([await clinic.metric('resilience_jobs'), provider.calls]).toEqual([0, 0]);
  });

  it('meets faults from the config as it meets an outage, and recovers when they are removed', async () => {
    const CONFIG_FILE = join(tempFolder(), 'application.yaml');
    const config = readFileSync('apps/clinic/application.yaml', 'utf8');
    writeFileSync(CONFIG_FILE, `${config}  chaos: { enabled: true, instances: { sms: { error-rate: 100% } } }\n`);
    const clinic = await startClinic(provider, { ...env, CONFIG_FILE });
    const appointment = await clinic.book();

    expect((await clinic.remind(appointment, 'retry')).status).toBe(503);
    expect([await clinic.metric('resilience_chaos_faults_total'), provider.calls]).toEqual([4, 0]);

    writeFileSync(CONFIG_FILE, config);
    await eventually(async () => (await clinic.remind(appointment, 'direct')).status === 200);
  });

  it('loses no request and no job in a rolling restart of two clinics', async () => {
    const clinics = await Promise.all(
      [1, 2].map(() => startClinic(provider, { ...env, RESILIENCE_SHUTDOWN_DELAY: '5s' })),
    );
    const balancer = await startBalancer(clinics.map(({ url }) => url));
    const front = new ClinicApi(balancer.url);
    await eventually(() => balancer.ready.size === 2);
    // Slow enough that each shutdown finds calls and jobs under way.
    provider.switchTo({ mode: 'slow', delayMs: 200, honoursKey: false });

    const appointments: any[] = [];
    const failures: unknown[] = [];
    let loading = true;
    async function load(mode) {
      while (loading) {
        try {
          const appointment = await front.book();
          appointments.push(appointment);
          const { status, body } = await front.remind(appointment, mode);
          if (status >= 300) failures.push(body);
        } catch (error) {
          failures.push(error);
        }
        await sleep(50);
      }
    }
    const users = ['direct', 'retry', 'durable', 'durable'].map(load);
    const servesTraffic = ({ url }, from = balancer.served[url]) => eventually(() => balancer.served[url] > from + 10);

    try {
      for (const clinic of clinics) {
        await servesTraffic(clinic);
        // Nest raises the signal again once it has shut down.
        expect(await clinic.process.end('SIGTERM')).toEqual({ code: null, signal: 'SIGTERM' });
        expect(clinic.process.log).toContain('Shutting down');
        await servesTraffic(await clinic.start());
      }
    } finally {
      loading = false;
      await Promise.all(users);
    }

    expect(failures).toEqual([]);
    expect(await front.settled(LONG_WAIT_MS)).toEqual({ sent: appointments.length, pending: 0, failed: 0 });
    expect(tally(provider, appointments)).toEqual({ delivered: appointments.length, lost: 0, textedTwice: 0 });
  });
});
