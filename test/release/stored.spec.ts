import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { currentAttempt } from 'nestjs-resilience-starter';
import { Job, JobScheduler, Recurring, step } from 'nestjs-resilience-starter/jobs';
import { startClinic, startProvider, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { bootApp } from '../support/boot.js';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, LONG_TEST_MS, LONG_WAIT_MS, startPostgres, startRedis } from '../support/servers.mjs';
import { unpack } from './archives.mjs';
import { RELEASES } from './releases.mjs';

jest.setTimeout(LONG_TEST_MS);

/** Today's code for the jobs that `making/store-jobs.mjs` left. */
@Injectable()
class Statements {
  readonly runs: { args: unknown[]; attempt: number }[] = [];

  @Job({ name: 'Send statement: %0' })
  async send(...args: unknown[]) {
    this.runs.push({ args, attempt: currentAttempt()!.attempt });
  }

  @Job({ type: 'archive' })
  async renamedSince(...args: unknown[]) {
    this.runs.push({ args, attempt: currentAttempt()!.attempt });
  }
}

/** Today's code for the jobs that `making/store-payments.mjs` left. */
@Injectable()
class Payments {
  readonly done: string[] = [];
  readonly ticks: string[] = [];

  @Job({ queue: 'payments', idempotent: false })
  async pay(order: string) {
    return this.place(order);
  }

  @Job({ queue: 'orders' })
  async place(order: string) {
    const charge = await step('charge', () => void this.done.push(`charge ${order}`));
    await step('receipt', () => void this.done.push(`receipt ${order}`));
    return charge;
  }

  @Recurring({ id: 'settlement', cron: '30 2 * * *', timeZone: 'Europe/London' })
  async settle(tick: string) {
    this.ticks.push(tick);
  }
}

const DAY_MS = 86_400_000;
const DUE = ['requeued', 'postponed', 'between-attempts', 'running', 'waiting', '42', 'odd: id/é', 'overdue'];

/** Each takes the unpacked sample, and gives the `jobs` settings that lead to it. */
const STORES = {
  postgres: {
    describe: (title, tests) => describeWith('postgres', title, tests),
    async open(folder: string) {
      const { url } = await startPostgres();
      execFileSync(findProgram('psql')!, ['--no-psqlrc', '--set=ON_ERROR_STOP=1', '--file=dump.sql', url], {
        cwd: folder,
      });
      return { url };
    },
  },
  redis: {
    describe: (title, tests) => describeWith('redis', title, tests),
    async open(folder: string) {
      // The server may run as another user.
      chmodSync(folder, 0o755);
      chmodSync(join(folder, 'dump.rdb'), 0o644);
      const { url } = await startRedis({ settings: { dir: folder, appendonly: 'no' } });
      return { url };
    },
  },
  embedded: { describe, open: async (folder: string) => ({ url: 'embedded', dataDir: folder }) },
};

const asJson = (value: unknown) => JSON.parse(JSON.stringify(value));
const inAnyOrder = (values: unknown[]) => values.map((value) => JSON.stringify(value)).sort();

afterAll(tearDown);

/** Lanes, steps, contexts, schedules and uncertain jobs, which 0.1.0 did not have. */
function describePayments(stored, storeSettings: () => object) {
  async function boot(own: object) {
    const tenants: unknown[] = [];
    const restore = (tenant, run) => {
      tenants.push(tenant);
      return run();
    };
    const { app } = await bootApp({
      config: { jobs: { ...storeSettings(), queue: 'bank/payments', keepSucceeded: '36500d', ...own } },
      options: { jobContext: { capture: () => undefined, restore } },
      providers: [Payments],
      adapter: 'none',
    });
    const jobs: JobScheduler = app.get(JobScheduler);
    const reaches = (id: string, state: string) =>
      eventually(async () => (await jobs.get(id))?.state === state, LONG_WAIT_MS);
    const { done, ticks } = app.get(Payments);
    return { jobs, reaches, done, ticks, tenants };
  }

  it('has the jobs of each lane, and the tick', async () => {
    const { jobs } = await boot({ worker: { enabled: false } });

    const found = await Promise.all(stored.map(({ id }) => jobs.get(id)));

    expect(asJson(found)).toMatchObject(stored);
  });

  it('goes on after the stored steps, runs the missed tick, and repeats no payment that is in doubt', async () => {
    const { jobs, reaches, done, ticks, tenants } = await boot({});

    for (const id of ['charged', 'order-cut-short', 'payment-waiting']) await reaches(id, 'succeeded');
    await reaches('payment-cut-short', 'failed');
    await eventually(() => ticks.length > 0);

    expect(done.toSorted()).toEqual([
      'charge payment-waiting',
      'receipt charged',
      'receipt order-cut-short',
      'receipt payment-waiting',
    ]);
    expect((await jobs.get('charged'))!.result).toEqual({ chargeId: 'ch-charged' });
    expect(new Set(tenants)).toEqual(new Set(['tenant-7']));
    // A schedule that had lost its progress would run nothing for the past.
    expect(ticks).toHaveLength(1);
    expect(Date.now() - Date.parse(ticks[0])).toBeLessThan(2 * DAY_MS);

    expect(await jobs.requeueFailed()).toBe(0);
    for (const id of ['uncertain', 'payment-cut-short']) {
      expect((await jobs.get(id))!.history.at(-1)).toMatchObject({ outcome: 'uncertain' });
    }

    await jobs.requeue('uncertain');
    await reaches('uncertain', 'succeeded');
    expect(done.slice(4)).toEqual(['charge uncertain', 'receipt uncertain']);
  });
}

for (const version of RELEASES) {
  const contents = JSON.parse(readFileSync(`test/release/${version}/contents.json`, 'utf8'));

  for (const [name, store] of Object.entries(STORES)) {
    store.describe(`the ${name} store, as ${version} left it`, () => {
      const { jobs: storedJobs, payments, appointments } = contents[name];
      const stored = (id: string) => storedJobs.find((job) => job.id === id);
      let settings: { url: string; dataDir?: string };

      beforeAll(async () => {
        const folder = tempFolder();
        unpack(`test/release/${version}/${name}.tar.xz`, folder);
        settings = await store.open(folder);
      });

      async function boot(own: object) {
        const config = { jobs: { ...settings, queue: 'bank/statements', ...own } };
        const { app } = await bootApp({ config, providers: [Statements], adapter: 'none' });
        const jobs: JobScheduler = app.get(JobScheduler);
        const succeeds = (id: string) =>
          eventually(async () => (await jobs.get(id))?.state === 'succeeded', LONG_WAIT_MS);
        return { jobs, succeeds, runs: app.get(Statements).runs };
      }

      it('has each job with its state, arguments, history and result', async () => {
        const { jobs } = await boot({ worker: { enabled: false } });

        const found = await Promise.all(storedJobs.map(({ id }) => jobs.get(id)));

        expect(asJson(found)).toMatchObject(storedJobs);
        expect(new Set(found.map((job) => job.state))).toEqual(
          new Set(['waiting', 'delayed', 'running', 'succeeded', 'failed']),
        );
      });

      it('runs each job that is due once, and the others only when asked', async () => {
        // By default the job that has succeeded would be removed for its age.
        const { jobs, succeeds, runs } = await boot({ keepSucceeded: '36500d' });

        for (const id of DUE) await succeeds(id);
        const expectedRuns = DUE.map(stored).map(({ args, attempts }) => ({ args, attempt: attempts + 1 }));
        expect(inAnyOrder(runs)).toEqual(inAnyOrder(expectedRuns));
        expect((await jobs.get('running'))!.history).toMatchObject([{ outcome: 'interrupted' }]);

        await jobs.of(Statements, { id: 'succeeded' }).send('again');
        for (const id of ['succeeded', 'exhausted', 'refused', 'not-due']) {
          expect(asJson(await jobs.get(id))).toMatchObject(stored(id));
        }

        expect(await jobs.requeueFailed()).toBe(2);
        for (const id of ['exhausted', 'refused']) await succeeds(id);
        expect(await jobs.cancel('not-due')).toBe(true);
        expect(runs).toHaveLength(DUE.length + 2);
      });

      if (payments) describePayments(payments, () => settings);
      if (!appointments) return;

      it('gives the clinic its appointments, and the one reminder that is due is sent', async () => {
        const provider = await startProvider();
        const clinic = await startClinic(provider, { DATABASE_URL: settings.url, DATA_DIR: settings.dataDir });
        const due = appointments.find(({ patientName }) => patientName === 'Due');

        await eventually(async () => (await clinic.statusOf(due)) === 'sent');

        const sent = { ...due, status: 'sent', reminder: expect.objectContaining({ progress: 'sent', problem: null }) };
        const expected = appointments.map((one) => (one === due ? sent : one));
        expect((await clinic.get('/appointments')).body).toMatchObject(expected);
        expect(provider.calls).toBe(1);
        expect(Object.keys(provider.phones)).toEqual([due.patientPhone]);

        const namesAt = async (path) => (await clinic.get(path)).body.map(({ patientName }) => patientName).sort();
        expect(await namesAt('/call-list')).toEqual(['Refused at once', 'Refused in a job']);
        expect(await namesAt('/appointments?search=ÔNCE')).toEqual(['Refused at once', 'Sent at once']);
      });
    });
  }
}
