import { existsSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Scope } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  CircuitOpenError,
  currentAttempt,
  PermanentError,
  ResilienceEvents,
  ResilienceModule,
  Retryable,
  TimeLimit,
} from '../index.js';
import { Job, JobScheduler } from '../jobs/index.js';
import { TestJobScheduler } from './index.js';

async function compile(providers, config = {}) {
  const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot({ config })], providers })
    .overrideProvider(JobScheduler)
    .useClass(TestJobScheduler)
    .compile();
  app.useLogger(false);
  return { app, jobs: app.get<TestJobScheduler>(JobScheduler) };
}

@Injectable()
class Mail {
  errors: unknown[] = [];

  constructor(@Inject(JobScheduler) private readonly jobs: JobScheduler) {}

  @Job({ name: 'Mail %0', retries: 2 })
  async send(to: string) {
    if (this.errors.length > 0) throw this.errors.shift();
    return `${to} on attempt ${currentAttempt()!.attempt}`;
  }

  @Job()
  async sendAll(all: string[]) {
    for (const to of all) await this.jobs.of(Mail).send(to);
  }

  async plain() {}
}

describe('TestJobScheduler', () => {
  it('shows what was enqueued and runs it, with the jobs that it enqueues, without opening the store', async () => {
    const { app, jobs } = await compile([Mail], { jobs: { url: 'embedded', dataDir: '.data/never-made' } });
    await app.init();

    await jobs.of(Mail, { id: 1, delay: '1d' }).sendAll(['a', 'b']);
    await jobs.of(Mail, { id: 1 }).sendAll(['ignored']);

    expect(jobs.enqueued).toMatchObject([{ id: '1', type: 'Mail.sendAll', args: [['a', 'b']], state: 'delayed' }]);
    expect(await jobs.runAll()).toMatchObject([
      { state: 'succeeded' },
      { name: 'Mail a', result: 'a on attempt 1' },
      { name: 'Mail b', result: 'b on attempt 1' },
    ]);
    await app.close();
    expect(existsSync('.data/never-made')).toBe(false);
  });

  it('retries, postpones, fails, requeues and cancels as a store does', async () => {
    const { app, jobs } = await compile([Mail]);
    const events: unknown[] = [];
    app.get(ResilienceEvents).events$.subscribe((event) => events.push(event));
    const error = new PermanentError('no');
    app.get(Mail).errors = [new Error('once'), new CircuitOpenError('mail', 1000), error, new Error('again')];
    const { id } = await jobs.of(Mail).send('a');
    await jobs.cancel((await jobs.of(Mail).send('cancelled')).id);

    expect(await jobs.runAll()).toMatchObject([{ state: 'delayed', attempts: 1 }]);
    expect(await jobs.runAll()).toMatchObject([{ state: 'failed', attempts: 2 }]);
    expect(events).toEqual([{ type: 'job-failed', id, jobType: 'Mail.send', args: ['a'], error, attempts: 2 }]);
    expect(await jobs.requeueFailed()).toBe(1);
    const [job] = await jobs.runAll();

    expect(job.result).toBe('a on attempt 2');
    expect(job.history.map(({ outcome }) => outcome)).toEqual(['retried', 'postponed', 'failed', 'retried']);
    expect([await jobs.cancel(id), await jobs.requeue(id)]).toEqual([false, false]);
  });

  it('leaves an uncertain job to requeue(id), as a store does', async () => {
    const { app, jobs } = await compile([Mail], {
      jobs: { url: 'embedded', instances: { 'Mail.send': { idempotent: false } } },
    });
    app.get(Mail).errors = [Object.assign(new Error('refused'), { code: 'ECONNREFUSED' })];
    const { id } = await jobs.of(Mail).send('a');

    expect(await jobs.runAll()).toMatchObject([
      { state: 'failed', uncertain: true, history: [{ outcome: 'uncertain' }] },
    ]);
    expect([await jobs.requeueFailed(), await jobs.requeue(id)]).toEqual([0, true]);
    expect(await jobs.runAll()).toMatchObject([{ state: 'succeeded' }]);
  });

  it('keeps the jobs of a transaction only once it commits, and a job that did not join it regardless', async () => {
    const { jobs } = await compile([Mail]);
    const ids = () => jobs.enqueued.map(({ id }) => id);

    const rolledBack = jobs.transaction(async (transaction) => {
      await jobs.of(Mail, { id: 'joined', transaction }).send('a');
      await jobs.of(Mail, { id: 'not joined' }).send('b');
      throw new Error('no funds');
    });
    await expect(rolledBack).rejects.toThrow('no funds');
    await jobs.transaction(async (transaction) => {
      await jobs.of(Mail, { id: 'committed', transaction }).send('c');
      expect(ids()).toEqual(['not joined']);
    });

    expect(ids()).toEqual(['not joined', 'committed']);
  });

  it('works without ResilienceModule, and names a job that has no provider', async () => {
    const providers = [{ provide: JobScheduler, useClass: TestJobScheduler }];
    const jobs = (await Test.createTestingModule({ providers }).compile()).get<TestJobScheduler>(JobScheduler);

    await jobs.of(Mail).send('a');

    await expect(jobs.runAll()).rejects.toThrow('has the @Job Mail.send');
  });
});

describe('enqueueing', () => {
  it.each([
    [{}, 'plain', [], 'Mail.plain is not a job. Put @Job() on the method.'],
    [{}, 'send', [new Date()], 'Mail.send: argument 0 has a value of type Date'],
    [{ id: '' }, 'send', [], 'id must be a whole number, or text of 1 to 256 characters'],
    [{ id: 'x'.repeat(257) }, 'send', [], 'id must be'],
    [{ delay: 'soon' }, 'send', [], 'delay must be a duration'],
    [{ at: new Date(NaN) }, 'send', [], 'at must be a valid Date'],
    [{ at: new Date(), delay: 0 }, 'send', [], 'give delay or at, not both'],
    [{ transaction: null }, 'send', [], 'transaction must be an object with query'],
    [{ priority: 1 }, 'send', [], 'priority is not an option'],
  ])('refuses a mistake and stores nothing (%#)', async (options: any, method, args, message) => {
    const { jobs } = await compile([Mail]);

    await expect(jobs.of(Mail, options)[method](...args)).rejects.toThrow(message);
    expect(jobs.enqueued).toEqual([]);
  });

  it('takes a class, enqueues nothing by being awaited, and waits for a duration', async () => {
    const { app, jobs } = await compile([Mail]);

    expect(() => jobs.of(app.get(Mail) as any)).toThrow('takes the class');
    const handle = await (await Promise.resolve(jobs.of(Mail))).send('a');

    expect(jobs.enqueued).toHaveLength(1);
    await expect(handle.wait(undefined as any)).rejects.toThrow('duration is required');
    expect(await handle.wait(10)).toMatchObject({ state: 'waiting' });
  });
});

describe('a @Job method', () => {
  it('keeps its policies in any order, and is retried after its own retry gave up', async () => {
    @Injectable()
    class Guarded {
      calls = 0;

      @Job({ retries: 1 })
      @Retryable({ maxRetries: 2, delay: 0 })
      async above() {
        throw new Error(`call ${++this.calls}`);
      }

      @TimeLimit(10)
      @Job({ retries: 1 })
      async below() {
        if (currentAttempt()!.attempt === 1) await new Promise(() => {});
      }
    }
    const { jobs } = await compile([Guarded]);
    await jobs.of(Guarded).above();
    await jobs.of(Guarded).below();

    expect(await jobs.runAll()).toMatchObject([
      { state: 'failed', history: [{ error: 'Error: call 3' }, { error: 'Error: call 6' }] },
      { state: 'succeeded', history: [{ error: expect.stringContaining('TimeLimitExceededError') }] },
    ]);
  });

  it('runs on any kind of provider', async () => {
    let made = 0;
    class Base {
      readonly serial = ++made;
      @Job() async run() {
        return `${this.constructor.name} ${this.serial}`;
      }
    }
    class Made extends Base {}
    class StandIn extends Base {}
    @Injectable({ scope: Scope.REQUEST })
    class PerJob extends Base {}
    const { jobs } = await compile([
      PerJob,
      { provide: 'made', useValue: new Made() },
      { provide: 'alias', useExisting: 'made' },
      { provide: Base, useValue: new StandIn() },
      { provide: 'nothing', useValue: null },
    ]);

    for (const provider of [Made, Base, StandIn, PerJob, PerJob]) await jobs.of(provider).run();

    expect((await jobs.runAll()).map(({ result }) => result)).toEqual([
      'Made 1',
      'StandIn 2',
      'StandIn 2',
      'PerJob 3',
      'PerJob 4',
    ]);
  });
});
