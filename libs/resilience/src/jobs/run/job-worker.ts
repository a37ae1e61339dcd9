import type { Classifiers } from '../../core/failure/classifier.js';
import { CircuitStateChangedEvent, type Clock } from '../../core/index.js';
import { Supervisor } from '../../core/supervise.js';
import type { BoundedLog } from '../../events/bounded-log.js';
import { JobFailedEvent, type ResilienceEvents } from '../../events/resilience-events.js';
import { changeJob, requeueIfSettled } from '../job-actions.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import type { Claimant, ClaimedJob, FailedEnd, JobStore, RunEnd } from '../job-store.js';
import { stamp } from '../journal.js';
import { EarlyRetries } from './early-retries.js';
import { JobLog } from './job-log.js';
import { JobRun, type RunServices } from './job-run.js';
import { LEASE_LOST } from './lease.js';

const WAIT_FOR_TURN_MS = 1000;
const LONGEST_WAIT_FOR_HANDLER_MS = 30_000;
/** A long job must not stop the worker: this bounds a suspect's wait for others to end, and then their wait for it. */
const ISOLATION_TIMEOUT_MS = 30_000;
const ISOLATION_POLL_MS = 50;

export interface WorkerOptions {
  readonly store: JobStore;
  readonly catalog: JobCatalog;
  readonly origins: JobOrigins;
  readonly events: ResilienceEvents | undefined;
  readonly log: BoundedLog;
  readonly clock: Clock;
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
  /** Hears of a success before the store does. It must not throw. */
  readonly onSuccess?: (job: ClaimedJob) => Promise<void>;
}

/** Claims an app's jobs from any store, and runs each whose turn it is. */
export class JobWorker implements Claimant {
  readonly log: JobLog;
  readonly failuresByType = new Map<string, number>();
  private readonly services: RunServices;
  /** Of the jobs whose methods run now. */
  private readonly startTimes = new Map<ClaimedJob, number>();
  private hasSuspect = false;
  private keepsOthersOut = false;
  private isStopped = false;

  constructor(private readonly options: WorkerOptions) {
    const { store, classifiers, giveUpAfter, origins, clock, events } = options;
    const reschedule = (id: string, attempt: number, waitMs: number): Promise<boolean> =>
      changeJob(store, id, (job) =>
        job.state === 'delayed' && job.attempts === attempt ? { to: 'delayed', waitMs } : undefined,
      );
    const earlyRetries = new EarlyRetries(reschedule, clock);
    events?.events$.subscribe((event) => {
      if (event instanceof CircuitStateChangedEvent && event.to === 'closed') earlyRetries.circuitClosed(event.name);
    });

    this.log = new JobLog(options.log);
    this.services = {
      supervisor: new Supervisor(classifiers),
      classifiers,
      giveUpAfter,
      origins,
      earlyRetries,
      log: this.log,
      reconsider: (job) => this.reconsider(job),
      keepLateResult: (job, result) => this.keepLateResult(job, result),
    };
  }

  get jobs(): Claimant['jobs'] {
    return this.options.catalog.jobs;
  }

  start(stopping: AbortSignal): void {
    const { store } = this.options;
    if (stopping.aborted) return;
    stopping.addEventListener('abort', () => {
      this.isStopped = true;
      store.pauseClaiming();
    });
    store.startClaiming(this, stopping);
  }

  async run(job: ClaimedJob): Promise<RunEnd> {
    const handler = this.options.catalog.handlerOf(job.type);
    if (!handler || job.unknownFormat !== undefined) return this.leaveForAnotherWorker(job);

    const run = new JobRun(job, handler, this.services);
    try {
      const next = job.needsReview || job.interruptions > 0 ? await run.review() : 'run';
      const end = await this.carryOut(next, job, run);
      if (end.action === 'complete') await this.options.onSuccess?.(job);
      return end;
    } catch (error) {
      if (error !== LEASE_LOST) throw error;
      this.log.lostLease(job);
      // What this run has stored since may settle what another worker found uncertain.
      void this.reconsider(job);
      return { action: 'abandon' };
    }
  }

  async failureStored(job: ClaimedJob, end: FailedEnd): Promise<void> {
    const { error, uncertain, inRunContext = (tell) => tell() } = end;
    const event = new JobFailedEvent(job.id, job.type, JSON.parse(job.args), error, job.attempt);
    this.failuresByType.set(job.type, (this.failuresByType.get(job.type) ?? 0) + 1);
    inRunContext(() => {
      this.log.failed(event, uncertain);
      this.options.events?.publish(event);
    });
    // A late result may have come while the job was not yet Failed.
    if (uncertain) await this.reconsider(job);
  }

  /** No later claim must run the job again. */
  async resultRefused(job: ClaimedJob, result: string | undefined): Promise<void> {
    await job.appendIfPresent([{ ...stamp(job.attempt), outcome: 'succeeded', result }]);
    await this.reconsider(job);
  }

  runningLongerThan(durationMs: number): ClaimedJob[] {
    const startedBefore = this.options.clock.now() - durationMs;
    return [...this.startTimes].filter(([, startedAt]) => startedAt < startedBefore).map(([job]) => job);
  }

  private carryOut(next: RunEnd | 'run' | 'run-alone', job: ClaimedJob, run: JobRun): RunEnd | Promise<RunEnd> {
    if (next === 'run') return this.keepsOthersOut ? postponeForAbout(WAIT_FOR_TURN_MS) : this.perform(job, run);
    if (next === 'run-alone') return this.hasSuspect ? postponeForAbout(WAIT_FOR_TURN_MS) : this.performAlone(job, run);
    return next;
  }

  private async perform(job: ClaimedJob, run: JobRun): Promise<RunEnd> {
    job.lease.throwIfLost();
    if (this.isStopped) return { action: 'postpone', waitMs: 0 };

    this.startTimes.set(job, this.options.clock.now());
    try {
      return await run.perform();
    } finally {
      this.startTimes.delete(job);
    }
  }

  /** Gives a job that may be killing its process the worker to itself, so that the next crash says whose fault it is. */
  private async performAlone(job: ClaimedJob, run: JobRun): Promise<RunEnd> {
    this.hasSuspect = true;
    this.keepsOthersOut = true;
    this.options.store.pauseClaiming();
    await this.othersEnded();

    const timeout = this.options.clock.setTimer(() => this.letOthersIn(), ISOLATION_TIMEOUT_MS);
    timeout.keepAlive(false);
    try {
      await run.recordIsolation();
      this.log.runningAlone(job);
      return await this.perform(job, run);
    } finally {
      timeout.cancel();
      this.letOthersIn();
      this.hasSuspect = false;
    }
  }

  /** It waits at least once, so that jobs which have just ended or been postponed reach the store before a crash. */
  private async othersEnded(): Promise<void> {
    const { clock } = this.options;
    const deadline = clock.now() + ISOLATION_TIMEOUT_MS;
    do {
      await new Promise<void>((resolve) => clock.setTimer(resolve, ISOLATION_POLL_MS));
    } while (this.startTimes.size > 0 && clock.now() < deadline);
  }

  private letOthersIn(): void {
    if (this.keepsOthersOut && !this.isStopped) this.options.store.resumeClaiming();
    this.keepsOthersOut = false;
  }

  /** In a rolling deploy a worker that knows the job is near; the longer none has come, the less often we look. */
  private leaveForAnotherWorker(job: ClaimedJob): RunEnd {
    this.log.cannotRun(job);
    const ageMs = Date.now() - job.enqueuedAt;
    return postponeForAbout(Math.min(WAIT_FOR_TURN_MS + ageMs / 100, LONGEST_WAIT_FOR_HANDLER_MS));
  }

  private keepLateResult(job: ClaimedJob, result: string | undefined): Promise<void> {
    if (job.lease.mayBeLost) this.log.outlastedLease(job);
    return this.resultRefused(job, result);
  }

  /** With the store down the job stays uncertain, which is safe. */
  private async reconsider({ id, type }: ClaimedJob): Promise<void> {
    const { store, catalog } = this.options;
    // A job whose effects always outlast its run must not go on for ever.
    const mostAttempts = catalog.handlerOf(type)!.definition.settings.retries + 1;
    const goingOn = changeJob(store, id, (job) => (job.attempts <= mostAttempts ? requeueIfSettled(job) : undefined));
    await goingOn.catch(() => {});
  }
}

function postponeForAbout(waitMs: number): RunEnd {
  return { action: 'postpone', waitMs: Math.ceil(waitMs * (0.5 + Math.random())) };
}
