import type { Clock } from '../../core/index.js';
import type { RunEnd, WorkerControls } from '../job-store.js';
import type { RunningJobs } from './running-jobs.js';

/** A long job must not stop the worker: this bounds the wait for others to end, and then the time that they stay out. */
const STORE_TIMEOUT_MS = 30_000;
const POLL_MS = 50;

/** Gives a job that may be killing its process the worker to itself, so that the next crash says whose fault it is. */
export class Isolation {
  /** There is never more than one suspect at a time, however long it runs. */
  isTaken = false;
  keepsOthersOut = false;

  constructor(
    private readonly worker: Pick<WorkerControls, 'pause' | 'resume'>,
    private readonly running: RunningJobs,
    private readonly clock: Clock,
  ) {}

  async runAlone(run: () => Promise<RunEnd>): Promise<RunEnd> {
    this.isTaken = true;
    this.keepOthersOut();
    await this.othersEnded();
    const patience = this.clock.setTimer(() => this.letOthersIn(), STORE_TIMEOUT_MS);
    patience.keepAlive(false);
    try {
      return await run();
    } finally {
      patience.cancel();
      this.letOthersIn();
      this.isTaken = false;
    }
  }

  private keepOthersOut(): void {
    this.keepsOthersOut = true;
    this.worker.pause();
  }

  private letOthersIn(): void {
    if (!this.keepsOthersOut) return;
    this.keepsOthersOut = false;
    this.worker.resume();
  }

  /** It waits at least once, so that jobs which have just ended or been put back reach the store before a crash. */
  private async othersEnded(): Promise<void> {
    const deadline = this.clock.now() + STORE_TIMEOUT_MS;
    do {
      await new Promise<void>((resolve) => this.clock.setTimer(resolve, POLL_MS));
    } while (this.running.count > 0 && this.clock.now() < deadline);
  }
}
