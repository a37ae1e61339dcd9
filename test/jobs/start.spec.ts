import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { EmbeddedStore, Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { freePort } from '../support/servers.mjs';
import { bootJobs, failWith, tempFolder, Work } from './harness.js';

describe('an app with jobs does not start', () => {
  it('without a jobs section', async () => {
    await expect(bootApp({ providers: [Work] })).rejects.toThrow(
      'Work.quick is a @Job, but the config has no jobs section. Set resilience.jobs.url',
    );
  });

  it.each(['', ' ', 'mysql://app:secret@db/app', 'postgres://app:secret@db:port/app', 'db:5432'])(
    'with the URL "%s"',
    async (url) => {
      const error = await bootJobs({ url }).catch((thrown) => thrown);

      expect(error.message).toMatch(/jobs.url.*postgres:\/\/ or redis:\/\/ URL, or the word embedded/);
      expect(error.message).not.toContain('secret');
    },
  );

  it('with a lease too short to renew', async () => {
    await expect(bootJobs({ url: 'embedded', worker: { lease: 10 } })).rejects.toThrow(/lease.*from 1s to 1d/);
  });

  it('with two jobs of one type', async () => {
    @Injectable()
    class Other {
      @Job({ type: 'Work.quick' }) async run() {}
    }
    const url = `postgres://127.0.0.1:${await freePort()}/app`;

    await expect(bootJobs({ url }, { providers: [Work, Other] })).rejects.toThrow(
      'Two jobs have the type "Work.quick": Work.quick and Other.run',
    );
  });

  it('with a data folder that cannot be made', async () => {
    const dataDir = join(tempFolder(), 'file');
    writeFileSync(dataDir, '');

    await expect(bootJobs({ url: 'embedded', dataDir })).rejects.toThrow(
      `resilience.jobs.data-dir: cannot open ${dataDir}`,
    );
  });
});

describe('on the embedded store', () => {
  it('a transaction can enqueue while the app starts, and TestJobScheduler sees one roll back', async () => {
    const jobs = { url: 'embedded', dataDir: withEmptyDatabase(tempFolder()) };
    const enqueueIn = (store, scheduler, id, then = () => {}) =>
      store.transaction((transaction) => scheduler.of(Work, { id, transaction }).quick().then(then));
    const seed = {
      provide: 'seed',
      inject: [EmbeddedStore, JobScheduler],
      useFactory: (store, scheduler) => enqueueIn(store, scheduler, 'seeded'),
    };

    const real = await bootJobs(jobs, { providers: [Work, seed] });
    await real.reaches('seeded', 'succeeded');
    await real.app.close();

    const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot({ config: { jobs } })] })
      .overrideProvider(JobScheduler)
      .useClass(TestJobScheduler)
      .compile();
    afterTest(() => app.close());
    const [store, scheduler] = [app.get(EmbeddedStore), app.get<TestJobScheduler>(JobScheduler)];
    await enqueueIn(store, scheduler, 'committed');
    await expect(enqueueIn(store, scheduler, 'rolled back', failWith(new Error('no')))).rejects.toThrow('no');
    expect(scheduler.enqueued).toMatchObject([{ id: 'committed' }]);
  });
});

describe('an app without a store', () => {
  it.each([
    ['Jobs are not configured', {}, []],
    ['Jobs are turned off', { jobs: { enabled: false, url: 'embedded' } }, [Work]],
  ])('starts, and refuses every job: %s', async (reason, config, providers) => {
    const { app } = await bootApp({ config, providers });
    const jobs = app.get(JobScheduler);

    await expect((await jobs.of(Work)).quick()).rejects.toThrow(reason);
    await expect(jobs.get('any')).rejects.toThrow(reason);
    expect(app.get(EmbeddedStore)).toBeUndefined();
  });
});
