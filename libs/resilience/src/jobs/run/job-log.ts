import { Logger } from '@nestjs/common';
import { formatDuration } from '../../core/time/duration.js';
import type { JobFailedEvent } from '../../nest/job-failed.event.js';
import type { ClaimedJob } from '../job-store.js';

type Job = Pick<ClaimedJob, 'id' | 'type'>;

/** All that the log says of runs. Arguments and errors may hold a customer's data: they are in the store, not here. */
export class JobLog {
  private readonly logger = new Logger('Jobs');
  private readonly saidOnce = new Set<string>();

  retrying(job: Job, attempt: number, waitMs: number): void {
    this.write('warn', job, `attempt ${attempt} failed; retrying in ${waitMs}ms`);
  }

  failed({ id, jobType: type, attempts }: JobFailedEvent, uncertain: boolean): void {
    const next = uncertain
      ? 'and may have had its effect. It is kept until you have checked that, and requeue it by its id'
      : 'and is kept until it is requeued';
    this.write('error', { id, type }, `failed on attempt ${attempts}, ${next}`);
  }

  lostLease(job: Job): void {
    const causes = 'the store was out of reach, or the event loop was blocked for longer than jobs.worker.lease';
    this.write('warn', job, `lost its lease: ${causes}`);
  }

  outlastedLease(job: Job): void {
    const mend = 'Raise that, or move the computing to a worker thread';
    this.write('warn', job, `succeeded, but the event loop was blocked for longer than jobs.worker.lease. ${mend}`);
  }

  runningAlone(job: Job): void {
    this.write('warn', job, 'has been interrupted more than once; running it alone, in case it ends its worker');
  }

  hung(job: Job, hungAfterMs: number): void {
    const limit = `${formatDuration(hungAfterMs)} (jobs.worker.hung-after)`;
    this.write('warn', job, `has run for more than ${limit}, and holds one of this worker's slots`);
  }

  repeatsEffect({ type }: Job, call: string): void {
    const mend = 'Check first and say @Job({ idempotent: true }), or say idempotent: false';
    this.writeOnce(`Job ${type} will run again though its call to ${call} (idempotent: false) succeeded. ${mend}`);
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

  private write(level: 'warn' | 'error', { type, id }: Job, text: string): void {
    this.logger[level](`Job ${type} ${JSON.stringify(id)} ${text}`);
  }

  private writeOnce(line: string): void {
    if (this.saidOnce.has(line)) return;
    this.saidOnce.add(line);
    this.logger.warn(line);
  }
}
