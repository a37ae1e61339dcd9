import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { EmbeddedStore, Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { bootApp } from '../support/boot.js';
import { freePort } from '../support/servers.mjs';
import { bootJobs, tempFolder, Work } from './harness.js';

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
