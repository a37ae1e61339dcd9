import type { Clock } from '../../core/index.js';
import type { ClaimedJob } from '../job-store.js';

/** The jobs whose methods run in this process now. */
export class RunningJobs {
  private readonly startTimes = new Map<ClaimedJob, number>();

  constructor(private readonly clock: Clock) {}

  get count(): number {
    return this.startTimes.size;
  }

  add(job: ClaimedJob): void {
    this.startTimes.set(job, this.clock.now());
  }

  remove(job: ClaimedJob): void {
    this.startTimes.delete(job);
  }

  longerThan(durationMs: number): ClaimedJob[] {
    const startedBefore = this.clock.now() - durationMs;
    return [...this.startTimes].filter(([, startedAt]) => startedAt < startedBefore).map(([job]) => job);
  }
}
