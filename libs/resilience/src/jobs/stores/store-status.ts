import { misconfigurationIn } from '../../stores/misconfiguration.js';
import { waitAtMost } from '../../stores/timeouts.js';
import { logger } from '../logger.js';

const PROBE_EVERY_MS = 1000;
/** An outage is an error on every try, and the log gets a line this often. */
const LOG_EVERY_MS = 30_000;
/** A small write can succeed where a job's does not, so a failed enqueue outweighs the probe for this long. */
const DOUBT_MS = 10_000;
/** Well within the time that a readiness check gets. */
const READINESS_WAIT_MS = 500;
const CLOCK_TOLERANCE_MS = 2000;
/** A slower answer says too little about when the store read its clock. */
const SLOWEST_ANSWER_MS = 1000;

/** Whether jobs can be stored, for the gauge, the log and readiness. After a failure it probes until they can. */
export class StoreStatus {
  /** How far our clock is ahead of the store's. Leases are on the store's clock, but delays are on ours. */
  clockOffsetMs = 0;
  isUp = false;
  /** A short one can begin and end between two scrapes. */
  outages = 0;
  private hasBeenUp = false;
  /** Set for as long as this instance has a worker that has not yet been able to claim a job. */
  private firstClaim: Promise<void> | undefined;
  private noteClaim: (() => void) | undefined;
  private hasFailed = false;
  private misconfiguration: string | undefined;
  private doubtUntil = 0;
  private quietUntil = 0;
  private isOutageLogged = false;
  private probing: Promise<void> | undefined;
  private nextProbe: NodeJS.Timeout | undefined;
  private closed = false;

  /** The probe writes to the store, and tells what time the store had. */
  constructor(private readonly probe: () => Promise<number>) {}

  /** Never rejects. Callers that come together share one probe. */
  check(): Promise<void> {
    this.probing ??= this.runProbe().finally(() => (this.probing = undefined));
    return this.probing;
  }

  /**
   * Why this instance should get no traffic, if there is a reason. An outage is none, or it would take every instance
   * out at once. For the same reason a store that has worked once counts as set up for good.
   */
  async whyNotReady(): Promise<string | undefined> {
    if (!this.hasWorked && !this.hasFailed) {
      await waitAtMost(Promise.all([this.check(), this.firstClaim]), READINESS_WAIT_MS);
    }
    if (this.hasWorked) return undefined;
    return this.hasFailed ? this.misconfiguration : 'The job store has not answered yet.';
  }

  /** From now on the instance is ready only once `claimSucceeded` has been called. */
  expectWorker(): void {
    this.firstClaim = new Promise((resolve) => (this.noteClaim = resolve));
  }

  /** The store has answered a worker that asked for a job, be it with none. */
  claimSucceeded(): void {
    this.noteClaim?.();
    this.firstClaim = undefined;
  }

  failed(error: Error): void {
    if (this.closed) return;
    if (this.isUp || !this.hasFailed) this.outages++;
    this.isUp = false;
    this.hasFailed = true;
    this.misconfiguration = misconfigurationIn(error.cause) ?? this.misconfiguration;
    this.log(error);
    this.probeSoon();
  }

  enqueueFailed(error: Error): void {
    this.doubtUntil = performance.now() + DOUBT_MS;
    this.failed(error);
  }

  enqueueSucceeded(): void {
    this.doubtUntil = 0;
    if (!this.isUp) this.cameUp();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.nextProbe);
  }

  private get hasWorked(): boolean {
    return this.hasBeenUp && !this.firstClaim;
  }

  private async runProbe(): Promise<void> {
    try {
      const askedAt = Date.now();
      this.compareClocks(askedAt, await this.probe());
      if (performance.now() < this.doubtUntil) this.probeSoon();
      else this.cameUp();
    } catch (error) {
      this.failed(error as Error);
    }
  }

  private probeSoon(): void {
    if (this.nextProbe || this.closed) return;
    this.nextProbe = setTimeout(() => {
      this.nextProbe = undefined;
      void this.check();
    }, PROBE_EVERY_MS).unref();
  }

  private cameUp(): void {
    this.isUp = true;
    this.hasBeenUp = true;
    if (!this.isOutageLogged) return;
    this.isOutageLogged = false;
    // The next outage gets its own line, unless the store is flapping.
    this.quietUntil = Math.min(this.quietUntil, performance.now() + PROBE_EVERY_MS * 2);
    logger.log('The job store is available again');
  }

  private log({ message }: Error): void {
    if (performance.now() < this.quietUntil) return;
    this.quietUntil = performance.now() + LOG_EVERY_MS;
    this.isOutageLogged = true;
    logger.error(message);
  }

  private compareClocks(askedAt: number, storeTime: number): void {
    const answerMs = Date.now() - askedAt;
    if (answerMs > SLOWEST_ANSWER_MS) return;

    const wereApart = Math.abs(this.clockOffsetMs) > CLOCK_TOLERANCE_MS;
    this.clockOffsetMs = askedAt + answerMs / 2 - storeTime;
    const apartMs = Math.abs(this.clockOffsetMs);
    if (wereApart || apartMs <= CLOCK_TOLERANCE_MS) return;

    const direction = this.clockOffsetMs > 0 ? 'ahead of' : 'behind';
    logger.warn(
      `This instance's clock is ${Math.round(apartMs / 1000)} s ${direction} the job store's. ` +
        'Delayed jobs and retries may start that much early or late. Set both by NTP.',
    );
  }
}
