import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { CircuitBreaker, CircuitBreakerRegistry } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { ManualClock, setCircuitState } from 'nestjs-resilience-starter/testing';
import { describeWith } from '../support/needs.js';
import { eventually, startRedis } from '../support/servers.mjs';
import { bootJobs, failWith, Work } from './harness.js';
import { outcomesOf } from './payments.js';

// What a worker does on any store.
describeWith('redis', 'a worker', () => {
  let url;
  beforeAll(async () => {
    ({ url } = await startRedis());
  });

  it('starts no job before the last onApplicationBootstrap has ended', async () => {
    @Injectable()
    class Cache {
      isLoaded = false;

      constructor(@Inject(JobScheduler) private readonly jobs: JobScheduler) {}

      async onApplicationBootstrap() {
        await (await this.jobs.of(Cache, { id: 'early' }).read()).wait('500ms');
        this.isLoaded = true;
      }

      @Job() async read() {
        return this.isLoaded;
      }
    }

    const { reaches } = await bootJobs({ url }, { providers: [Cache] });

    expect(await reaches('early', 'succeeded')).toMatchObject({ result: true });
  });

  it("runs the jobs of a lazily loaded module, once its providers are built, though they are the app's first", async () => {
    @Injectable()
    class Reports {
      constructor(@Inject('title') private readonly title: string) {}

      @Job() async build() {
        return this.title;
      }
    }
    @Injectable({ scope: Scope.REQUEST })
    class ScopedReports extends Reports {}
    const title = { provide: 'title', useFactory: () => sleep(1100, 'Quarterly') };
    @Module({ providers: [Reports, ScopedReports, title] })
    class ReportsModule {}
    const { app, jobs, reaches } = await bootJobs({ url }, { providers: [] });
    await jobs.of(Reports, { id: 'plain' }).build();
    await jobs.of(ScopedReports, { id: 'scoped' }).build();

    await app.get(LazyModuleLoader).load(() => ReportsModule);

    for (const id of ['plain', 'scoped']) {
      expect(await reaches(id, 'succeeded')).toMatchObject({ result: 'Quarterly', history: [] });
    }
  });

  it('runs the lazily loaded jobs that come after one with a mistake, and logs that once', async () => {
    @Injectable()
    class Reports {
      @Job({ retries: -1 }) async mistaken() {}
      @Job() async build() {}
    }
    @Module({ providers: [Reports] })
    class ReportsModule {}
    const { app, jobs, reaches, logs } = await bootJobs({ url }, { providers: [] });
    await jobs.of(Reports, { id: 'sound' }).build();

    await app.get(LazyModuleLoader).load(() => ReportsModule);

    await reaches('sound', 'succeeded');
    expect(logs.filter((line) => line.includes('@Job on Reports.mistaken'))).toHaveLength(1);
  });

  it('starts beside a provider whose value is jobs.of(…)', async () => {
    const enqueuers = { provide: 'enqueuers', inject: [JobScheduler], useFactory: (jobs) => jobs.of(Work) };
    const { app } = await bootJobs({ url }, { providers: [Work, enqueuers] });

    const handle = await app.get('enqueuers').quick();

    expect(await handle.wait('20s')).toMatchObject({ state: 'succeeded' });
    await app.close();
  });

  it('shows a hung job in a gauge, and once in the log', async () => {
    const { jobs, work, metric, logs, reaches } = await bootJobs({ url, worker: { hungAfter: '100ms' } });
    const hung = () => metric('resilience_jobs_hung', 'name="Work.quick"');
    const lines = () => logs.filter((line) => line.includes('"stuck" has run for more than 100ms'));
    let finish;
    work.behave = () => new Promise((resolve) => (finish = resolve));
    expect(await hung()).toBe(0);

    await jobs.of(Work, { id: 'stuck' }).quick();

    await eventually(() => lines().length > 0);
    expect([await hung(), await metric('resilience_jobs_hung', 'name="Work.patient"')]).toEqual([1, 0]);
    finish();
    await reaches('stuck', 'succeeded');
    expect([await hung(), lines().length]).toEqual([0, 1]);
  });

  describe('when a circuit closes', () => {
    @Injectable()
    class Texts {
      isDown = true;

      @Job({ delay: '1h' })
      @CircuitBreaker({ name: 'sms', waitDurationInOpenState: 100 })
      async send() {
        if (this.isDown) throw new Error('down');
      }
    }

    async function failAsProbes(...ids: string[]) {
      const booted = await bootJobs({ url }, { providers: [Texts] });
      const { app, jobs } = booted;
      const circuit = app.get(CircuitBreakerRegistry).get('sms');
      for (const id of ids) {
        const hasOutcome = (outcome) => eventually(async () => outcomesOf(await jobs.get(id)).includes(outcome));
        circuit.forceOpen();
        await jobs.of(Texts, { id }).send();
        await hasOutcome('postponed');
        setCircuitState(app, 'sms', 'half-open');
        await hasOutcome('retried');
        await booted.reaches(id, 'delayed');
      }
      app.get(Texts).isDown = false;
      return { ...booted, circuit };
    }

    it("ends the long wait of a job that failed as a probe, but not of a new job that has taken one's id", async () => {
      const { jobs, circuit, reaches } = await failAsProbes('moved', 'probe');
      await jobs.cancel('moved');
      await jobs.of(Texts, { id: 'moved', delay: '1d' }).send();

      circuit.reset();

      expect(await reaches('probe', 'succeeded')).toMatchObject({ attempts: 2 });
      expect(await jobs.get('moved')).toMatchObject({ state: 'delayed' });
    });
  });

  it('bounds the log of an outage, counts what it left out, and still tells of a job that failed', async () => {
    const { app, jobs, work, logs, failures } = await bootJobs({ url }, { options: { clock: new ManualClock() } });
    const linesWith = (text) => logs.filter((line) => line.includes(text));
    work.behave = failWith(new Error('down'));

    await Promise.all(Array.from({ length: 50 }, () => jobs.of(Work).quick()));
    await eventually(() => failures.length === 50);
    await app.close();

    expect([linesWith('retrying in').length, linesWith('error: Job Work.quick').length]).toEqual([20, 20]);
    expect(linesWith('Left out')).toEqual([
      'warn: Left out 80 more line(s) about the retries of Work.quick jobs within 10s',
      'warn: Left out 30 more line(s) about the failures of Work.quick jobs within 10s',
    ]);
  });

  it("heeds the app's classifiers", async () => {
    const classifiers = [(error) => (error.code === 'ACCOUNT_CLOSED' ? { permanent: true } : undefined)];
    const { jobs, work, reaches } = await bootJobs({ url }, { options: { classifiers } });
    work.behave = failWith(new Error('wrapped', { cause: { code: 'ACCOUNT_CLOSED' } }));

    const { id } = await jobs.of(Work).quick();

    expect(outcomesOf(await reaches(id, 'failed'))).toEqual(['failed']);
  });
});
