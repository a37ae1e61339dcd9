// Random jobs on the real worker and the store in memory. Every store operation and every request waits at a gate, and
// between any two of them a seeded scheduler may crash a worker, stall it past its lease, or let an operator act.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { systemClock } from '../../libs/resilience/src/core/time/clock.js';
import { createPipeline } from '../../libs/resilience/src/core/index.js';
import { BaseScheduler } from '../../libs/resilience/src/jobs/base.scheduler.js';
import { JobActionRefusedError, step } from '../../libs/resilience/src/jobs/index.js';
import { JobOrigins } from '../../libs/resilience/src/jobs/job-origins.js';
import { JobWorker } from '../../libs/resilience/src/jobs/run/job-worker.js';
import { LEASE_LOST } from '../../libs/resilience/src/jobs/job-store.js';
import { MemoryJobStore } from '../../libs/resilience/src/testing/memory-job-store.js';

const RUNS = Number(process.env.MODEL_RUNS ?? 300);
const FIRST_SEED = Number(process.env.MODEL_SEED ?? 1);
const LEASE_MS = 1000;
const TURNS_WITH_FAULTS = 120;
const MOST_TURNS = 3000;
const ID = 'payment';

const failure = (fields) => Object.assign(new Error('failed'), fields);

/** One effect of the job's program, and what is true of it. */
class Charge {
  applied = 0;
  /** How often an operator has said that it did not happen. */
  denials = 0;
  /** It has been applied, has lost a reply, or was under way in a run that was taken from its worker. */
  hasCause = false;

  constructor(
    readonly name: string,
    readonly step: string | undefined,
    readonly isRepeatable: boolean,
  ) {}
}

class World {
  readonly store = new MemoryJobStore(LEASE_MS);
  readonly charges: Charge[] = [];
  readonly problems: string[] = [];
  readonly seen = new Set<string>();
  private gates: { actor: any; open: () => void }[] = [];
  private readonly runs: any[] = [];
  private readonly idempotent: boolean | undefined;
  private readonly program: (run) => Promise<unknown>;
  private names = 0;
  private hasFaults = true;
  private operators = 0;
  private isCancelled = false;
  private isEndedByHand = false;
  private wholeDenials = 0;
  /** For an `idempotent: false` job: how often its method began, but for runs that threw at a marked call. */
  private unexcusedStarts = 0;

  constructor(private seed: number) {
    this.idempotent = this.pick([undefined, undefined, undefined, false]);
    this.program = this.sequence(0, undefined);
  }

  private random(): number {
    this.seed = (Math.imul(this.seed, 1_664_525) + 1_013_904_223) >>> 0;
    return this.seed / 2 ** 32;
  }

  private pick<T>(choices: T[]): T {
    return choices[Math.floor(this.random() * choices.length)];
  }

  private isUnlucky(chance: number): boolean {
    return this.hasFaults && this.random() < chance;
  }

  private sequence(depth: number, inStep: string | undefined) {
    const parts = Array.from({ length: this.pick([1, 2, 3]) }, () => this.part(depth + 1, inStep));
    return async (run) => {
      for (const part of parts) await part(run);
    };
  }

  private part(depth: number, inStep: string | undefined): (run) => Promise<unknown> {
    const name = `part-${++this.names}`;
    const charge = (step, isRepeatable = false) =>
      this.charges[this.charges.push(new Charge(name, step, isRepeatable)) - 1];
    const leaves = ['marked step', 'marked step', 'call in a step', 'checks first', 'other work'];
    switch (this.pick(depth > 2 ? leaves : [...leaves, 'bare call', 'parallel', 'loop', 'nested'])) {
      case 'marked step': {
        const own = charge(name);
        return (run) => (run.reached.add(own), step(name, () => this.send(run, own), { idempotent: false }));
      }
      case 'call in a step': {
        const own = charge(name);
        return (run) => step(name, () => this.call(run, own));
      }
      case 'checks first': {
        const own = charge(name, true);
        return (run) => step(name, () => this.call(run, own), { idempotent: true });
      }
      case 'bare call': {
        const own = charge(inStep);
        return (run) => this.call(run, own);
      }
      case 'parallel': {
        const branches = [this.sequence(depth, inStep), this.sequence(depth, inStep)];
        return (run) => Promise.all(branches.map((branch) => branch(run)));
      }
      case 'loop':
        return this.sequence(depth, inStep);
      case 'nested': {
        const inner = this.sequence(depth, name);
        return (run) => step(name, () => inner(run));
      }
      default:
        return async (run) => {
          await this.gate(run);
          if (this.isUnlucky(0.3)) throw failure({ status: this.pick([400, 429, 503]) });
        };
    }
  }

  private call(run, charge: Charge): Promise<unknown> {
    run.reached.add(charge);
    const retry = { idempotent: false, maxRetries: 0 };
    return createPipeline({ name: charge.name, retry }).execute(() => this.send(run, charge));
  }

  /** The provider. */
  private async send(run, charge: Charge): Promise<string> {
    await this.gate(run);
    if (this.isUnlucky(0.15)) throw failure(this.pick([{ code: 'ECONNREFUSED' }, { status: 402 }, { status: 429 }]));

    charge.hasCause = true;
    if (this.isUnlucky(0.05)) throw failure({ status: 504 });
    charge.applied++;
    const mayHappen = charge.denials + Number(!this.isCancelled);
    if (!charge.isRepeatable && charge.applied > mayHappen) this.problems.push(`${charge.name} happened again`);

    await this.gate(run);
    if (this.isUnlucky(0.1)) throw failure({ code: 'ECONNRESET' });
    return 'charged';
  }

  private gate(actor): Promise<void> {
    return new Promise((open) => this.gates.push({ actor, open }));
  }

  /** The operation waits on its way to the store, and its answer on the way back. */
  private gated(actor, target, operations: string[]) {
    const gated = Object.create(target);
    for (const operation of operations) {
      gated[operation] = async (...args) => {
        await this.gate(actor);
        const answer = await target[operation](...args);
        await this.gate(actor);
        return answer;
      };
    }
    return gated;
  }

  private storeFor(actor) {
    return this.gated(actor, this.store, ['read', 'changeIfUnchanged', 'failedIds']);
  }

  private get job() {
    return this.store.jobs[0];
  }

  private async startRun(): Promise<void> {
    const claimed = this.store.claim(ID)!;
    const run = { lease: claimed.lease, reached: new Set<Charge>(), state: 'live', holdsLease: true };
    this.runs.push(run);

    const settings = { idempotent: this.idempotent, retries: 3, delay: 1, multiplier: 1, maxDelay: 1, jitter: 0 };
    const handler = { definition: { label: 'Pay', settings }, call: () => this.callMethod(run) };
    const worker = new JobWorker({
      store: this.storeFor(run),
      catalog: { handlerOf: () => handler },
      origins: new JobOrigins(),
      log: { write() {} },
      clock: systemClock,
      classifiers: [],
      giveUpAfter: Infinity,
    } as any);
    const job = this.gated(run, claimed, ['readJournal', 'appendIfLeased', 'appendIfPresent']);
    const end = await worker.run(job);

    await this.gate(run);
    if (end.action === 'abandon') return this.takeLease(run);
    if (end.action === 'fail' && end.uncertain && run.holdsLease) this.checkCause();
    run.holdsLease = false;
    this.store.startClaiming(worker);
    await this.store.finish(job, end);
  }

  private async callMethod(run): Promise<undefined> {
    this.unexcusedStarts++;
    if (this.idempotent === false && this.unexcusedStarts > 1 + this.wholeDenials) {
      this.problems.push('the method of an idempotent: false job began again by itself');
    }
    try {
      await this.program(run);
    } catch (error) {
      if (run.reached.size > 0 || this.charges.some(({ applied }) => applied > 0)) this.unexcusedStarts--;
      throw error;
    }
  }

  private takeLease(run): void {
    if (!run.holdsLease) return;
    run.holdsLease = false;
    for (const charge of run.reached) charge.hasCause = true;
    this.store.expireLease(ID);
  }

  private checkCause(): void {
    const hasCause = this.charges.some(({ hasCause, isRepeatable }) => hasCause && !isRepeatable);
    if (!hasCause && this.idempotent !== false) this.problems.push('uncertain without cause');
    this.seen.add('uncertain');
  }

  private async operate(): Promise<void> {
    const store = this.storeFor({ state: 'live' });
    const jobs = Object.assign(Object.create(BaseScheduler.prototype), { store });
    this.operators++;
    try {
      const action = this.hasFaults ? this.pick(['settle', 'settle', 'requeue all', 'cancel']) : 'settle';
      if (action === 'settle') await this.settle(jobs, store);
      if (action === 'requeue all' && (await jobs.requeueFailed()) > 0) this.seen.add(action);
      if (action === 'cancel') await this.cancel(jobs, store);
    } catch (error) {
      if (!(error instanceof JobActionRefusedError)) throw error;
      this.seen.add('refused');
    } finally {
      this.operators--;
    }
  }

  /** Calls `onChange` at the very moment at which the store takes the operator's change. */
  private whenChanged(store, onChange: (before) => void): void {
    store.changeIfUnchanged = async (...args: [any, any]) => {
      await this.gate({ state: 'live' });
      const before = { ...this.job };
      const isChanged = await this.store.changeIfUnchanged(...args);
      if (isChanged) onChange(before);
      return isChanged;
    };
  }

  private cancel(jobs, store): Promise<boolean> {
    this.whenChanged(store, (before) => {
      this.isCancelled = true;
      this.seen.add('cancelled');
      if (before.state === 'running') this.problems.push('cancelled while it ran');
      if (this.charges.some(({ applied, denials }) => applied > denials)) this.problems.push('freed a charged id');
    });
    return jobs.cancel(ID);
  }

  /** As the runbook says, from the provider's records. */
  private async settle(jobs, store): Promise<void> {
    const job = await jobs.get(ID);
    if (job?.state !== 'failed') return;

    const { run, unsettled } = job;
    const chargesOf = ({ name, step }) => this.charges.filter((one) => (step ? one.step === step : one.name === name));
    const happened = unsettled.find((question) => chargesOf(question).some(({ applied }) => applied > 0));
    if (!happened) {
      this.whenChanged(store, (before) => {
        for (const charge of before.unsettled.flatMap(chargesOf)) charge.denials++;
        if (before.unsettled.some(({ name }) => name === 'Pay')) this.wholeDenials++;
      });
      if (await jobs.requeue(ID, { run })) this.seen.add('requeued');
    } else if (chargesOf(happened)[0].name === happened.step) {
      if (await jobs.resolve(ID, { step: happened.step, result: 'charged', run })) this.seen.add('resolved a step');
    } else {
      this.isEndedByHand = true;
      if (await jobs.resolve(ID, { run })) this.seen.add('resolved the job');
    }
  }

  private inflict(): void {
    const holder = this.runs.find(({ holdsLease }) => holdsLease);
    const fault = this.pick(['crashed', 'stalled', 'wakes', 'wakes', 'hears', 'operator', 'operator']);
    if (fault === 'operator') return void this.operate();
    if (fault === 'wakes') return this.wakeAll();
    if (fault === 'hears') return this.runs.find((run) => !run.holdsLease && run.isTaken)?.lease.end(LEASE_LOST);
    if (!holder) return;

    Object.assign(holder, { state: fault, isTaken: true });
    this.takeLease(holder);
    this.seen.add(fault);
  }

  private wakeAll(): void {
    for (const run of this.runs) if (run.state === 'stalled') run.state = 'live';
  }

  async play(): Promise<void> {
    const job = { id: ID, type: 'Pay', args: '[]', delay: 0, needsReview: this.idempotent === false };
    await this.store.addIfAbsent(job as any);

    for (let turn = 0; turn < MOST_TURNS; turn++) {
      this.hasFaults = turn < TURNS_WITH_FAULTS;
      if (!this.hasFaults) this.wakeAll();
      if (this.isUnlucky(0.12)) this.inflict();

      const state = this.job?.state;
      const open = this.gates.filter(({ actor }) => actor.state === 'live');
      const isOver = state === undefined || state === 'succeeded';
      if (isOver && open.length === 0 && !this.runs.some((run) => run.state === 'stalled')) return this.checkEnd();

      if ((state === 'waiting' || state === 'delayed') && this.random() < 0.5) void this.startRun();
      else if (state === 'failed' && this.operators === 0 && this.random() < 0.3) void this.operate();
      else if (open.length > 0) this.gates.splice(this.gates.indexOf(this.pick(open)), 1)[0].open();
      else jest.advanceTimersByTime(LEASE_MS / 4);
      await nextTurn();
      await nextTurn();
    }
    this.problems.push(`never ended: ${JSON.stringify(this.job)}`);
  }

  private checkEnd(): void {
    if (this.isCancelled || this.isEndedByHand) return;
    this.seen.add('succeeded');
    for (const { name, applied } of this.charges) if (applied === 0) this.problems.push(`succeeded without ${name}`);
  }
}

beforeEach(() => {
  Logger.overrideLogger(false);
  jest.useFakeTimers({ doNotFake: ['setImmediate', 'nextTick', 'queueMicrotask'] });
});
afterEach(() => {
  jest.useRealTimers();
});

it(
  'no effect of a job happens twice unless someone allowed it, and no job is uncertain without cause',
  async () => {
    const seen = new Set<string>();
    for (let seed = FIRST_SEED; seed < FIRST_SEED + RUNS; seed++) {
      const world = new World(seed * 7919);
      await world.play();
      jest.clearAllTimers();

      expect({ seed, problems: world.problems }).toEqual({ seed, problems: [] });
      for (const event of world.seen) seen.add(event);
    }
    const expected = [
      'crashed',
      'stalled',
      'uncertain',
      'requeued',
      'requeue all',
      'resolved a step',
      'resolved the job',
    ];
    if (RUNS >= 100) expect([...seen].sort()).toEqual([...expected, 'cancelled', 'refused', 'succeeded'].sort());
  },
  RUNS * 500 + 10_000,
);
