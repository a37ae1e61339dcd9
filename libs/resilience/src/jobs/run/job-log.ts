import type { Fields, LogLine } from '../../core/engine/events.js';
import { formatDuration } from '../../core/time/duration.js';
import type { BoundedLog } from '../../events/bounded-log.js';
import type { JobFailedEvent } from '../../events/resilience-events.js';
import type { ClaimedJob } from '../job-store.js';
import type { NotedEffect } from '../journal.js';
import { logger } from '../logger.js';

type Job = Pick<ClaimedJob, 'id' | 'type'>;

/** Each topic of each type of job has an allowance of its own, so that a flood of retries hides no failure. */
type Topic = 'retries' | 'failures' | 'effects' | 'interruptions' | 'hung runs';

/** All that the log says of runs. Arguments and errors may hold a customer's data: they are in the store, not here. */
export class JobLog {
  private readonly saidOnce = new Set<string>();

  constructor(private readonly log: BoundedLog) {}

  retrying(job: Job, attempt: number, waitMs: number): void {
    const text = `attempt ${attempt} failed; retrying in ${formatDuration(waitMs)}`;
    this.write('retries', job, text, { attempt, delayMs: waitMs });
  }

  failed({ id, jobType: type, attempts: attempt }: JobFailedEvent, uncertain: boolean): void {
    const next = uncertain
      ? 'and may have had its effect. It is kept until you settle it with resolve() or requeue()'
      : 'and is kept until it is requeued';
    this.write('failures', { id, type }, `failed on attempt ${attempt}, ${next}`, { attempt, uncertain });
  }

  stoppedByEffect(job: Job, { name: nested, state }: NotedEffect): void {
    const fact = state === 'done' ? 'has succeeded, and no step has its result' : 'may have had its effect';
    const advice = 'To allow it, say idempotent: true on a step or a job that checks before it acts';
    const text = `is not retried, since ${nested}, which is not idempotent, ${fact}. ${advice}`;
    this.write('effects', job, text, { nested });
  }

  lostLease(job: Job): void {
    const causes = 'the store was out of reach, or the event loop was blocked for longer than jobs.worker.lease';
    this.write('interruptions', job, `lost its lease: ${causes}`);
  }

  outlastedLease(job: Job): void {
    const risk = 'Its result is kept, but another worker may have begun it too';
    const advice = 'If it blocks the event loop, raise jobs.worker.lease or move the computing to a worker thread';
    this.write('interruptions', job, `succeeded after its lease had run out. ${risk}. ${advice}`);
  }

  runningAlone(job: Job): void {
    const text = 'has been interrupted more than once; running it alone, in case it ends its worker';
    this.write('interruptions', job, text);
  }

  hung(job: Job, hungAfterMs: number): void {
    const limit = `${formatDuration(hungAfterMs)} (jobs.worker.hung-after)`;
    this.write('hung runs', job, `has run for more than ${limit}, and holds one of this worker's slots`);
  }

  cannotRun({ type, unknownFormat }: ClaimedJob): void {
    const format = unknownFormat === undefined ? '' : ` in format ${unknownFormat}`;
    this.writeOnce(
      `No @Job here runs type ${JSON.stringify(type)}${format}; such jobs are left for a worker that does`,
    );
  }

  cannotRunLazyJob(error: Error): void {
    this.writeOnce(`A lazily loaded module has a job that cannot run: ${error.message}`);
  }

  private write(topic: Topic, { type, id }: Job, text: string, fields?: Fields): void {
    const line: LogLine = {
      level: topic === 'failures' ? 'error' : 'warn',
      context: 'Jobs',
      source: `the ${topic} of ${type} jobs`,
      message: `Job ${type} ${JSON.stringify(id)} ${text}`,
      fields: { jobType: type, jobId: id, ...fields },
    };
    this.log.write(line);
  }

  private writeOnce(line: string): void {
    if (this.saidOnce.has(line)) return;
    this.saidOnce.add(line);
    logger.warn(line);
  }
}
