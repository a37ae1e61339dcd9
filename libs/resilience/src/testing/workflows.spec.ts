import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { currentAttempt, detached, ResilienceModule, Retryable } from '../index.js';
import { Job, JobScheduler, Recurring, step } from '../jobs/index.js';
import { TestJobScheduler } from './index.js';

async function compile(providers, options = {}) {
  const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot(options)], providers })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  return { app, jobs: app.get<TestJobScheduler>(JobScheduler) };
}

/** Runs `work` as a job, through all its retries. */
async function runAsJob(work, jobOptions = {}, options = {}) {
  class Orders {
    @Job({ retries: 2, ...jobOptions })
    async place() {
      return work();
    }
  }
  const { jobs } = await compile([Orders], options);
  await jobs.of(Orders).place();
  return (await jobs.runAll())[0];
}

const refused = () => Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });
const outcomesOf = ({ history }) => history.map(({ outcome }) => outcome);

class Gateway {
  charges = 0;

  @Retryable({ idempotent: false })
  async charge(error?: Error) {
    this.charges++;
    if (error) throw error;
    return 'ch_1';
  }
}

describe('a step', () => {
  it('only calls its function outside a job, or in work that is detached from one', async () => {
    expect([await step('a', () => 1), await step('a', () => 2)]).toEqual([1, 2]);
    const job = await runAsJob(async () => [await step('a', () => 1), await detached(() => step('a', () => 2))]);
    expect(job.result).toEqual([1, 2]);
  });

  it("runs in its job's attempt, and gives a later run what it gave the first", async () => {
    const seen: unknown[] = [];
    const job = await runAsJob(async () => {
      seen.push([await step('attempt', () => currentAttempt()!.attempt), await step('nothing', () => undefined)]);
      if (seen.length < 3) throw refused();
      return step('last', () => currentAttempt()!.attempt);
    });
    expect(seen).toEqual([1, 2, 3].map(() => [1, undefined]));
    expect(job.result).toBe(3);
  });

  it('lets a job that is not idempotent be retried after its charge, once that is stored', async () => {
    const gateway = new Gateway();
    const job = await runAsJob(
      async () => {
        const id = await step('charge', () => gateway.charge());
        if (currentAttempt()!.attempt === 1) throw refused();
        return id;
      },
      { idempotent: false },
    );
    expect([job.state, job.result, gateway.charges]).toEqual(['succeeded', 'ch_1', 1]);
  });

  it('does not excuse a second charge outside it', async () => {
    const gateway = new Gateway();
    const job = await runAsJob(
      async () => {
        await gateway.charge();
        await step('charge', () => gateway.charge());
        throw refused();
      },
      { idempotent: false },
    );
    expect([outcomesOf(job), gateway.charges]).toEqual([['uncertain'], 2]);
  });

  it('is not repeated when its charge may have happened', async () => {
    const gateway = new Gateway();
    const lostReply = Object.assign(new Error('reset'), { code: 'ECONNRESET' });
    const job = await runAsJob(() => step('charge', () => gateway.charge(lostReply)));
    expect([outcomesOf(job), gateway.charges]).toEqual([['uncertain'], 1]);
  });

  it('is skipped by a retry inside the job too, and may be tried again after it failed', async () => {
    const calls: string[] = [];
    class Checkout {
      @Retryable({ delay: 0 })
      async run() {
        await step('charge', () => void calls.push('charge'));
        await step('receipt', () => (calls.push('receipt') < 3 ? Promise.reject(refused()) : undefined));
      }
    }
    const job = await runAsJob(() => new Checkout().run());
    expect([job.state, job.attempts, calls]).toEqual(['succeeded', 1, ['charge', 'receipt', 'receipt']]);
  });

  it.each([
    [
      'has two steps named "send"',
      async () => {
        for (const to of ['a', 'b']) await step('send', () => to);
      },
    ],
    ['"when" has run, but cannot be stored: its result has a value of type Date', () => step('when', () => new Date())],
    ['needs a function', () => step('early', Promise.resolve() as any)],
    ["A step's name must be", () => step('', () => 1)],
  ])('fails its job at once with: %s', async (message, work) => {
    const { history } = await runAsJob(work);
    expect(history).toMatchObject([{ outcome: 'failed', error: expect.stringContaining(message) }]);
  });

  it('is an ordinary call in what a run that succeeded has left behind', async () => {
    let late: any;
    let goOn;
    await runAsJob(
      () => void (late = new Promise((resolve) => (goOn = resolve)).then(() => step('late', () => 'ran'))),
    );
    goOn();
    expect(await late).toBe('ran');
  });

  it('does not begin once its run has failed', async () => {
    let late: any;
    let goOn;
    await runAsJob(
      () => {
        late = new Promise((resolve) => (goOn = resolve)).then(() => step('late', () => 'ran'));
        throw refused();
      },
      { retries: 0 },
    );
    goOn();
    await expect(late).rejects.toThrow('came after its run was over');
  });
});

describe("a job's context", () => {
  const tenant = new AsyncLocalStorage<any>();
  const jobContext = { capture: () => tenant.getStore(), restore: (value, run) => tenant.run(value, run) };

  it('is that of its enqueuer in each attempt, and none where that had none', async () => {
    const seen: unknown[] = [];
    class Orders {
      @Job({ retries: 1 })
      async place() {
        seen.push(tenant.getStore());
        if (tenant.getStore()) throw refused();
      }
    }
    const { jobs } = await compile([Orders], { jobContext });
    await tenant.run({ id: 'acme' }, () => jobs.of(Orders).place());
    await jobs.of(Orders).place();
    await jobs.runAll();
    expect(seen).toEqual([{ id: 'acme' }, { id: 'acme' }, undefined]);
  });

  it('is refused at the enqueue when it is not JSON', async () => {
    const enqueue = tenant.run({ since: new Date() }, () => runAsJob(() => {}, {}, { jobContext }));
    await expect(enqueue).rejects.toThrow('what jobContext.capture returned has a value of type Date at "since"');
  });

  it.each([
    ['never calls run', () => {}, 'returned without calling run'],
    ['throws', () => Promise.reject(new Error('No such tenant')), 'No such tenant'],
    ['does not wait for it', (_value, run) => void run(), 'refused'],
    ['swallows its error', (_value, run) => run().catch(() => {}), 'refused'],
  ])('makes no success of a job when restore %s', async (_, restore, error) => {
    const job = await runAsJob(() => Promise.reject(refused()), {}, { jobContext: { capture: () => 1, restore } });
    expect([job.state, job.history.at(-1)!.error]).toEqual(['failed', expect.stringContaining(error)]);
  });

  it('needs both functions', async () => {
    await expect(compile([], { jobContext: { capture: () => 1 } })).rejects.toThrow('needs two functions');
  });
});

describe('a tick in a test', () => {
  class Ledger {
    @Recurring({ id: 'london', cron: '0 2 * * *', timeZone: 'Europe/London' })
    @Job({ name: 'Settle %0' })
    @Recurring({ id: 'hourly', every: '${app.every:1h}' })
    async settle(tick: string) {
      return tick;
    }
  }

  it('is one job for each schedule and time', async () => {
    const { jobs } = await compile([Ledger]);
    for (const id of ['london', 'london', 'hourly']) await jobs.tick(id, '2027-01-01T02:00Z');
    expect(await jobs.runAll()).toMatchObject([
      { id: 'london@2027-01-01T02:00:00.000Z', name: 'Settle 2027-01-01T02:00:00.000Z', state: 'succeeded' },
      { id: 'hourly@2027-01-01T02:00:00.000Z', result: '2027-01-01T02:00:00.000Z' },
    ]);
  });

  it("is the schedule's next one, and then the one after", async () => {
    const { jobs } = await compile([Ledger], {
      config: { jobs: { url: 'embedded', recurring: { hourly: { every: '2h' } } } },
    });
    await jobs.tick('hourly');
    await jobs.tick('hourly');
    const [first, second] = jobs.enqueued.map(({ args }) => Date.parse(args[0] as string));
    expect([first % 7_200_000, second - first]).toEqual([0, 7_200_000]);
  });

  it('stands when a replica whose method has another name has enqueued it', async () => {
    class Renamed {
      @Job()
      async close() {}
    }
    const { jobs } = await compile([Ledger, Renamed]);
    await jobs.of(Renamed, { id: 'hourly@2027-01-01T02:00:00.000Z' }).close();
    await jobs.tick('hourly', '2027-01-01T02:00Z');
    expect(jobs.enqueued).toMatchObject([{ type: 'Renamed.close' }]);
  });

  it('names the schedules when its id is wrong', async () => {
    const { jobs } = await compile([Ledger]);
    await expect(jobs.tick('daily')).rejects.toThrow('No @Recurring has the id "daily". The ids are: london, hourly.');
  });

  it('is refused when two schedules have one id', async () => {
    class Twice {
      @Recurring({ every: '1h' })
      @Recurring({ every: '2h' })
      async run() {}
    }
    const { jobs } = await compile([Twice]);
    await expect(jobs.tick('Twice.run')).rejects.toThrow('Two schedules have the id "Twice.run"');
  });

  it('has one schedule for an object that stands for two classes', async () => {
    class FastLedger extends Ledger {}
    const { jobs } = await compile([{ provide: Ledger, useClass: FastLedger }]);
    await jobs.tick('hourly');
    expect(await jobs.runAll()).toMatchObject([{ type: 'Ledger.settle', state: 'succeeded' }]);
  });
});
