import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { currentAttempt } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { startClinic, startProvider, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { bootApp } from '../support/boot.js';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, startPostgres, startRedis } from '../support/servers.mjs';
import { unpack } from './archives.mjs';
import { RELEASES } from './releases.mjs';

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

for (const version of RELEASES) {
  const contents = JSON.parse(readFileSync(`test/release/${version}/contents.json`, 'utf8'));

  for (const [name, store] of Object.entries(STORES)) {
    store.describe(`the ${name} store, as ${version} left it`, () => {
      const { jobs: storedJobs, appointments } = contents[name];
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
        const succeeds = (id: string) => eventually(async () => (await jobs.get(id))?.state === 'succeeded', 40_000);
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

      if (!appointments) return;

      it('gives the clinic its appointments, and the one reminder that is due is sent', async () => {
        const provider = await startProvider();
        const clinic = await startClinic(provider, { DATABASE_URL: settings.url, DATA_DIR: settings.dataDir });
        const due = appointments.find(({ patientName }) => patientName === 'Due');

        await eventually(async () => (await clinic.statusOf(due)) === 'sent');

        const expected = appointments.map((one) => (one === due ? { ...one, status: 'sent' } : one));
        expect((await clinic.get('/appointments')).body).toMatchObject(expected);
        expect(provider.calls).toBe(1);
        expect(Object.keys(provider.phones)).toEqual([due.patientPhone]);
      });
    });
  }
}
