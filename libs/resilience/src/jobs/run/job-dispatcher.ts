import type { Clock } from '../../core/index.js';
import type { JobCatalog, JobHandler } from '../job-catalog.js';
import type { ClaimedJob, RunEnd, WorkerControls } from '../job-store.js';
import { noteEntry } from './history.js';
import { reviewInterruptions } from './interruptions.js';
import { Isolation } from './isolation.js';
import type { JobLog } from './job-log.js';
import type { JobRunner } from './job-runner.js';
import { type Lease, LEASE_LOST } from './lease.js';
import type { RunningJobs } from './running-jobs.js';

const WAIT_FOR_TURN_MS = 1000;
const LONGEST_WAIT_FOR_HANDLER_MS = 30_000;

export interface DispatcherParts {
  readonly catalog: Pick<JobCatalog, 'handlerOf'>;
  readonly runner: JobRunner;
  readonly running: RunningJobs;
  readonly worker: WorkerControls;
  readonly log: JobLog;
  readonly clock: Clock;
  readonly onSuccess: ((job: ClaimedJob) => Promise<void>) | undefined;
}

/** Takes each job that a worker claims, and decides whether it runs here and now. */
export class JobDispatcher {
  private readonly isolation: Isolation;
  private isStopped = false;

  constructor(private readonly parts: DispatcherParts) {
    const { worker, running, clock } = parts;
    const pause = (): void => worker.pause();
    const resume = (): void => (this.isStopped ? undefined : worker.resume());
    this.isolation = new Isolation({ pause, resume }, running, clock);
  }

  /** No job starts after this. */
  stop(): void {
    this.isStopped = true;
    this.parts.worker.pause();
  }

  /** Rejects only when the store does. */
  async dispatch(job: ClaimedJob, lease: Lease): Promise<RunEnd> {
    const handler = this.parts.catalog.handlerOf(job.type);
    if (!handler || job.unknownFormat !== undefined) return this.leaveForAnotherWorker(job);
    try {
      const end = await (job.interruptions > 0 ? this.resume(job, handler, lease) : this.run(job, handler, lease));
      if (end.action === 'complete') await this.parts.onSuccess?.(job);
      return end;
    } catch (error) {
      if (error !== LEASE_LOST) throw error;
      this.parts.log.lostLease(job);
      return { action: 'abandon' };
    }
  }

  /** In a rolling deploy a worker that knows the job is near; the longer none has come, the less often we look. */
  private leaveForAnotherWorker(job: ClaimedJob): RunEnd {
    this.parts.log.cannotRun(job);
    const ageMs = Date.now() - job.enqueuedAt;
    return putBackForAbout(Math.min(WAIT_FOR_TURN_MS + ageMs / 100, LONGEST_WAIT_FOR_HANDLER_MS));
  }

  private async resume(job: ClaimedJob, handler: JobHandler, lease: Lease): Promise<RunEnd> {
    const next = await reviewInterruptions(job, handler.definition.settings);
    if (next === 'run') return this.run(job, handler, lease);
    if (next === 'run-alone') return this.runAlone(job, handler, lease);
    return next;
  }

  private async runAlone(job: ClaimedJob, handler: JobHandler, lease: Lease): Promise<RunEnd> {
    if (this.isolation.isTaken) return putBackForAbout(WAIT_FOR_TURN_MS);
    return this.isolation.runAlone(async () => {
      await job.record(noteEntry(job.attempt, 'isolated'));
      this.parts.log.runningAlone(job);
      return this.start(job, handler, lease);
    });
  }

  private run(job: ClaimedJob, handler: JobHandler, lease: Lease): RunEnd | Promise<RunEnd> {
    return this.isolation.keepsOthersOut ? putBackForAbout(WAIT_FOR_TURN_MS) : this.start(job, handler, lease);
  }

  private async start(job: ClaimedJob, handler: JobHandler, lease: Lease): Promise<RunEnd> {
    if (lease.isLost) throw LEASE_LOST;
    if (this.isStopped) return { action: 'put-back', waitMs: 0 };

    const { running, runner } = this.parts;
    running.add(job);
    try {
      return await runner.run(job, handler, lease);
    } finally {
      running.remove(job);
    }
  }
}

function putBackForAbout(waitMs: number): RunEnd {
  return { action: 'put-back', waitMs: Math.ceil(waitMs * (0.5 + Math.random())) };
}
