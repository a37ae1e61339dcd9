import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  currentAttempt,
  Fallback,
  type HttpClient,
  InjectHttpClient,
  ResilienceModule,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { Job, JobScheduler, step } from 'nestjs-resilience-starter/jobs';
import { rehearse, TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { serve } from '../support/http-server.js';

async function runJob(Class, method: string, config = {}) {
  const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot({ config })], providers: [Class] })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  const jobs = app.get<TestJobScheduler>(JobScheduler);
  await jobs.of<any>(Class)[method]();
  const [job] = await jobs.runAll();
  const instance = app.get(Class);
  await app.close();
  return { job: job!, instance };
}

describe('a charge in a job', () => {
  class Orders {
    charges = 0;

    @Job()
    async unmarked() {
      await step('charge', () => ++this.charges);
    }

    @Job()
    async marked() {
      await step('charge', () => ++this.charges, { idempotent: false });
      await step('ship', () => {});
    }
  }

  const scenario = (method) => async () => {
    const { job, instance } = await runJob(Orders, method);
    expect(instance.charges).toBeLessThanOrEqual(1);
    if (!job.uncertain) expect([job.state, instance.charges]).toEqual(['succeeded', 1]);
  };

  it('is made twice with no mark', async () => {
    const point = 'the 1st call of the step "charge"';
    await expect(rehearse(scenario('unmarked'))).rejects.toThrow(`with a lost reply at ${point}`);
    await expect(rehearse(scenario('unmarked'), { only: `a crash after ${point}` })).rejects.toThrow('with a crash');
  });

  it('survives five faults at each step with one', async () => {
    expect(await rehearse(scenario('marked'))).toEqual({ runs: 12 });
  });
});

describe('a job that POSTs', () => {
  class Payouts {
    constructor(@InjectHttpClient('bank') private readonly bank: HttpClient) {}

    @Job()
    async withNoKey() {
      await this.bank.fetch('/payouts', { method: 'POST' });
    }

    @Job()
    async withKey() {
      await this.bank.fetch('/payouts', { method: 'POST', headers: { 'Idempotency-Key': 'p1' } });
    }
  }

  async function scenarioFor(method: string) {
    const { url, requests } = await serve();
    return async () => {
      requests.length = 0;
      await runJob(Payouts, method, { http: { instances: { bank: { baseUrl: url } } } });
      const payouts = new Set(requests.map(({ headers }, index) => headers['idempotency-key'] ?? index));
      expect(payouts.size).toBe(1);
    };
  }

  it('pays twice with no key', async () => {
    await expect(rehearse(await scenarioFor('withNoKey'))).rejects.toThrow(
      'with a lost reply at the 1st call of a POST by HTTP client "bank"',
    );
  });

  it('pays once with a key', async () => {
    expect(await rehearse(await scenarioFor('withKey'))).toEqual({ runs: 7 });
  });
});

describe('a "sent" flag', () => {
  class Reminders {
    isSent = false;
    texts = 0;

    @Retryable()
    async send() {
      this.texts++;
    }

    // The retry and the catch hide the mistake from every fault but a crash.
    @Job()
    async flagFirst() {
      if (this.isSent) return;
      this.isSent = true;
      try {
        await this.send();
      } catch (error) {
        this.isSent = false;
        throw error;
      }
    }

    @Job()
    async sendFirst() {
      if (this.isSent) return;
      await this.send();
      this.isSent = true;
    }
  }

  const scenario = (method) => async () => expect((await runJob(Reminders, method)).instance.texts).toBeGreaterThan(0);

  it('loses the text when it is written before the send', async () => {
    await expect(rehearse(scenario('flagFirst'))).rejects.toThrow('with a crash before the 1st call of Reminders.send');
  });

  it('does not when it is written after', async () => {
    expect(await rehearse(scenario('sendFirst'))).toEqual({ runs: 7 });
  });
});

describe('after a crash', () => {
  class Busy {
    runs = 0;
    seen: string[] = [];

    @Fallback(function (this: Busy) {
      this.seen.push('fallback');
    })
    @Retryable()
    @TimeLimit('30ms')
    async outer(run: number) {
      currentAttempt()!.signal.addEventListener('abort', () => this.seen.push(`aborted ${run}`));
      await this.inner(`inner ${run}`);
    }

    @Retryable()
    async inner(what: string) {
      this.seen.push(what);
    }

    @Job()
    async nested() {
      await this.outer(++this.runs);
    }

    @Job()
    async parallel() {
      const run = ++this.runs;
      const later = sleep(5).then(() => this.inner(`later ${run}`));
      await Promise.all([this.inner(`first ${run}`), later]);
    }

    @Job({ idempotent: false })
    async racing() {
      await Promise.race([this.inner('first'), sleep(5)]);
    }
  }

  async function afterCrash(method: string) {
    let ended;
    const scenario = async () => {
      ended = await runJob(Busy, method);
      await sleep(50);
    };
    await rehearse(scenario, { only: 'a crash after the 1st call of Busy.inner' });
    return ended;
  }

  it('no time limit, retry or fallback of the dead run goes on', async () => {
    expect((await afterCrash('nested')).instance.seen).toEqual(['inner 1', 'aborted 1', 'inner 2']);
  });

  it('its other branches make no call', async () => {
    expect((await afterCrash('parallel')).instance.seen).toEqual(['first 1', 'first 2', 'later 2']);
  });

  it('its late success settles nothing', async () => {
    expect((await afterCrash('racing')).job).toMatchObject({ state: 'failed', uncertain: true });
  });
});
