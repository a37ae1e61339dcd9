import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it } from '@jest/globals';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { CircuitBreaker, CircuitBreakerRegistry } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { setCircuitState } from 'nestjs-resilience-starter/testing';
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
      expect(await reaches(id, 'succeeded', 10_000)).toMatchObject({ result: 'Quarterly', history: [] });
    }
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

  it('ends the long wait of a job that failed as a probe, when the circuit closes', async () => {
    @Injectable()
    class Texts {
      isDown = true;

      @Job({ delay: '1h' })
      @CircuitBreaker({ name: 'sms', waitDurationInOpenState: 100 })
      async send() {
        if (this.isDown) throw new Error('down');
      }
    }
    const { app, jobs, reaches } = await bootJobs({ url }, { providers: [Texts] });
    const circuit = app.get(CircuitBreakerRegistry).get('sms');
    const hasOutcome = (outcome) => eventually(async () => outcomesOf(await jobs.get('probe')).includes(outcome));
    circuit.forceOpen();
    await jobs.of(Texts, { id: 'probe' }).send();
    await hasOutcome('postponed');
    setCircuitState(app, 'sms', 'half-open');
    await hasOutcome('retried');

    app.get(Texts).isDown = false;
    circuit.reset();

    expect(await reaches('probe', 'succeeded')).toMatchObject({ attempts: 2 });
  });

  it("heeds the app's classifiers", async () => {
    const classifiers = [(error) => (error.code === 'ACCOUNT_CLOSED' ? { permanent: true } : undefined)];
    const { jobs, work, reaches } = await bootJobs({ url }, { options: { classifiers } });
    work.behave = failWith(new Error('wrapped', { cause: { code: 'ACCOUNT_CLOSED' } }));

    const { id } = await jobs.of(Work).quick();

    expect(outcomesOf(await reaches(id, 'failed'))).toEqual(['failed']);
  });
});
