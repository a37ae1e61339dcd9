import type { Fields } from '../../core/engine/events.js';
import type { Classifiers } from '../../core/failure/classifier.js';
import type { Clock } from '../../core/index.js';
import { type supervise, supervisorWith } from '../../core/supervise.js';
import { formatDuration } from '../../core/time/duration.js';
import type { BoundedLog } from '../../events/bounded-log.js';
import { JobFailedEvent, type ResilienceEvents } from '../../events/resilience-events.js';
import { changeJob, requeueIfSettled } from '../job-actions.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import {
  type Claimant,
  type ClaimedJob,
  type FailedEnd,
  type JobStore,
  LEASE_LOST,
  type RunEnd,
} from '../job-store.js';
import { stamp } from '../journal.js';
import { logger } from '../logger.js';
import { EarlyRetries } from './early-retries.js';
import { JobRun, type LogTopic } from './job-run.js';

const WAIT_FOR_TURN_MS = 1000;
const LONGEST_WAIT_FOR_HANDLER_MS = 30_000;
/** A long job must not stop the worker: this bounds a suspect's wait for others to end, and then their wait for it. */
const ISOLATION_TIMEOUT_MS = 30_000;
const ISOLATION_POLL_MS = 50;

interface WorkerOptions {
  readonly store: JobStore;
  readonly catalog: JobCatalog;
  readonly origins: JobOrigins;
  readonly events: ResilienceEvents | undefined;
  readonly log: BoundedLog;
  readonly clock: Clock;
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
  /** Hears of a success before the store does. It must not throw. */
  readonly onSuccess?: (id: string) => Promise<void> | undefined;
}

/** Claims an app's jobs from any store, and runs each whose turn it is. */
export class JobWorker implements Claimant {
  readonly failuresByType = new Map<string, number>();
  /** The jobs whose methods have begun. */
  readonly running = new Map<ClaimedJob, { readonly since: number; isHung: boolean }>();
  readonly earlyRetries: EarlyRetries;
  readonly supervise: typeof supervise;
  private readonly saidOnce = new Set<string>();
  private hasSuspect = false;
  private keepsOthersOut = false;
  private stopping: AbortSignal | undefined;

  constructor(readonly options: WorkerOptions) {
    this.earlyRetries = new EarlyRetries(options.store, options.clock, options.events);
    this.supervise = supervisorWith(options.classifiers);
  }

  get jobs(): Claimant['jobs'] {
    return this.options.catalog.jobs;
  }

  start(stopping: AbortSignal): void {
    if (stopping.aborted) return;
    this.stopping = stopping;
    stopping.addEventListener('abort', () => this.options.store.pauseClaiming());
    this.options.store.startClaiming(this, stopping);
  }

  async run(job: ClaimedJob): Promise<RunEnd> {
    const handler = this.options.catalog.handlerOf(job.type);
    if (!handler || job.unknownFormat !== undefined) return this.leaveForAnotherWorker(job);

    const run = new JobRun(job, handler, this);
    try {
      const next = job.needsReview || job.interruptions > 0 ? await run.review() : 'run';
      const end = await this.carryOut(next, run);
      if (end.action === 'complete') await this.options.onSuccess?.(job.id);
      return end;
    } catch (error) {
      if (error !== LEASE_LOST) throw error;
      const causes = 'the store was out of reach, or the event loop was blocked for longer than jobs.worker.lease';
      this.log('interruptions', job, `lost its lease: ${causes}`);
      // What this run has stored since may settle what another worker found uncertain.
      void this.reconsider(job);
      return { action: 'abandon' };
    } finally {
      this.running.delete(job);
    }
  }

  async failureStored(job: ClaimedJob, { error, uncertain, inRunContext }: FailedEnd): Promise<void> {
    const { id, type, args, attempt } = job;
    const next = uncertain
      ? 'and may have had its effect. It is kept until you settle it with resolve() or requeue()'
      : 'and is kept until it is requeued';
    this.failuresByType.set(type, (this.failuresByType.get(type) ?? 0) + 1);
    inRunContext(() => {
      this.log('failures', job, `failed on attempt ${attempt}, ${next}`, { attempt, uncertain });
      this.options.events?.publish(new JobFailedEvent(id, type, JSON.parse(args), error, attempt));
    });
    // A late result may have come while the job was not yet Failed.
    if (uncertain) await this.reconsider(job);
  }

  /** No later claim must run the job again. */
  async resultRefused(job: ClaimedJob, result: string | undefined): Promise<void> {
    await job.appendIfPresent([{ ...stamp(job.attempt), outcome: 'succeeded', result }]);
    await this.reconsider(job);
  }

  keepLateResult(job: ClaimedJob, result: string | undefined): Promise<void> {
    const risk = 'Its result is kept, but another worker may have begun it too';
    const advice = 'If it blocks the event loop, raise jobs.worker.lease or move the computing to a worker thread';
    if (job.lease.mayBeLost)
      this.log('interruptions', job, `succeeded after its lease had run out. ${risk}. ${advice}`);
    return this.resultRefused(job, result);
  }

  /** Lets an uncertain job go on if nothing is in doubt any more. With the store down it stays, which is safe. */
  async reconsider({ id, type }: ClaimedJob): Promise<void> {
    const { store, catalog } = this.options;
    // A job whose effects always outlast its run must not go on for ever.
    const mostAttempts = catalog.handlerOf(type)!.definition.settings.retries + 1;
    const goingOn = changeJob(store, id, (job) => (job.attempts <= mostAttempts ? requeueIfSettled(job) : undefined));
    await goingOn.catch(() => {});
  }

  /** Logs each job once that has run for longer than the limit, and gives them all. */
  findHung(limitMs: number): ClaimedJob[] {
    const hung = [...this.running].filter(([, { since }]) => this.options.clock.now() - since > limitMs);
    for (const [job, run] of hung) {
      const limit = `${formatDuration(limitMs)} (jobs.worker.hung-after)`;
      if (!run.isHung)
        this.log('hung runs', job, `has run for more than ${limit}, and holds one of this worker's slots`);
      run.isHung = true;
    }
    return hung.map(([job]) => job);
  }

  /** Arguments and errors may hold a customer's data: they are in the store, and never in the log. */
  log(topic: LogTopic, { type, id }: ClaimedJob, text: string, fields?: Fields): void {
    this.options.log.write({
      level: topic === 'failures' ? 'error' : 'warn',
      context: 'Jobs',
      source: `the ${topic} of ${type} jobs`,
      message: `Job ${type} ${JSON.stringify(id)} ${text}`,
      fields: { jobType: type, jobId: id, ...fields },
    });
  }

  warnOnce(line: string): void {
    if (!this.saidOnce.has(line)) logger.warn(line);
    this.saidOnce.add(line);
  }

  private carryOut(next: RunEnd | 'run' | 'run-alone', run: JobRun): RunEnd | Promise<RunEnd> {
    if (next === 'run') return this.keepsOthersOut ? postponeForAbout(WAIT_FOR_TURN_MS) : this.perform(run);
    if (next === 'run-alone') return this.hasSuspect ? postponeForAbout(WAIT_FOR_TURN_MS) : this.performAlone(run);
    return next;
  }

  private perform(run: JobRun): RunEnd | Promise<RunEnd> {
    run.job.lease.throwIfLost();
    if (this.stopping?.aborted) return { action: 'postpone', waitMs: 0 };
    this.running.set(run.job, { since: this.options.clock.now(), isHung: false });
    return run.perform();
  }

  /** Gives a job that may be killing its process the worker to itself, so that the next crash says whose fault it is. */
  private async performAlone(run: JobRun): Promise<RunEnd> {
    const { store, clock } = this.options;
    this.hasSuspect = true;
    this.keepsOthersOut = true;
    store.pauseClaiming();

    const deadline = clock.now() + ISOLATION_TIMEOUT_MS;
    // At least once, so that jobs which have just ended or been postponed reach the store before a crash.
    do {
      await new Promise<void>((resolve) => clock.setTimer(resolve, ISOLATION_POLL_MS));
    } while (this.running.size > 0 && clock.now() < deadline);

    const timeout = clock.setTimer(() => this.letOthersIn(), ISOLATION_TIMEOUT_MS);
    timeout.keepAlive(false);
    try {
      await run.journal.record({ ...stamp(run.job.attempt), outcome: 'isolated' });
      const text = 'has been interrupted more than once; running it alone, in case it ends its worker';
      this.log('interruptions', run.job, text);
      return await this.perform(run);
    } finally {
      timeout.cancel();
      this.letOthersIn();
      this.hasSuspect = false;
    }
  }

  private letOthersIn(): void {
    if (this.keepsOthersOut && !this.stopping?.aborted) this.options.store.resumeClaiming();
    this.keepsOthersOut = false;
  }

  /** In a rolling deploy a worker that knows the job is near; the longer none has come, the less often we look. */
  private leaveForAnotherWorker({ type, unknownFormat, enqueuedAt }: ClaimedJob): RunEnd {
    const format = unknownFormat === undefined ? '' : ` in format ${unknownFormat}`;
    this.warnOnce(`No @Job here runs type ${JSON.stringify(type)}${format}; such jobs are left for a worker that does`);
    const ageMs = Date.now() - enqueuedAt;
    return postponeForAbout(Math.min(WAIT_FOR_TURN_MS + ageMs / 100, LONGEST_WAIT_FOR_HANDLER_MS));
  }
}

function postponeForAbout(waitMs: number): RunEnd {
  return { action: 'postpone', waitMs: Math.ceil(waitMs * (0.5 + Math.random())) };
}
