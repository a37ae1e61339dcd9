import type { Guard, Attempt } from '../../engine/attempt.js';
import { WaitQueue } from '../../engine/wait-queue.js';
import type { Timer } from '../../time/clock.js';
import type { Limiter, Quota } from './quota.js';
import { BucketSupply, type TokenRun, type TokenSupply, WindowSupply } from './token-supply.js';

const ADMIT_ALL: Guard = { enter() {} };
/** No token is booked further ahead, since a booking outlasts a change of the rate. Callers ask again instead. */
const BOOKING_HORIZON_MS = 10_000;
/** Well within a heartbeat, so that what was spent in an outage is reported before the others count on it. */
const ASK_AGAIN_MS = 500;
/** After this many stale runs in a row one token of each is spent, or a loop that always lags would start nothing. */
const MOST_RUNS_DROPPED = 2;

/** The tokens of a limit that all replicas share, or of one of its keys. Callers wait here in the order they came. */
export class SharedQuota implements Quota, Guard {
  readonly mayWait = true;
  /** A token is taken only as the work starts. One that was kept through a later queue would be spent too late. */
  readonly arrivals = ADMIT_ALL;
  readonly starts = this;
  private readonly queue: WaitQueue;
  private run: TokenRun = { nextAt: 0, count: 0, intervalMs: 0 };
  /** The tokens that were due by then were found to be fresh. */
  private checkedAt = -Infinity;
  private staleRuns = 0;
  private isAsking = false;
  private askAgain: Timer | undefined = undefined;
  private ownSupply: TokenSupply | undefined = undefined;

  constructor(
    private readonly policy: Limiter,
    private readonly key: string | undefined,
  ) {
    this.queue = new WaitQueue(policy.clock, {
      dueAt: (_first, now) => this.nextTokenAt(now),
      onDue: ({ attempt }) => this.admit(attempt),
      onLeave: () => this.queued === 0 && this.askAgain?.cancel(),
    });
  }

  get queued(): number {
    return this.queue.size;
  }

  enter(attempt: Attempt): void {
    const { clock, settings, name } = this.policy;
    const now = attempt.call.now(clock);
    const leastWait = this.supply.leastWait(this.queued);
    if (leastWait > settings.maxWait) return this.policy.refuse(attempt, leastWait);

    // A token that was booked for a caller who left is good only for a moment.
    if (this.queued === 0 && now - this.run.nextAt > this.supply.lifetimeMs) this.run.count = 0;
    attempt.pause(name, 'token');
    this.queue.add(attempt);
    this.advance();
  }

  isIdle(now: number): boolean {
    return this.queued === 0 && !this.isAsking && this.supply.isFull(now);
  }

  /** The store remembers what a key has spent, wherever it comes next. */
  isEvictable(): boolean {
    return this.queued === 0 && !this.isAsking && !this.supply.isOnShare;
  }

  /** The supply reads the new rate as it next asks. */
  reconfigure(): void {
    const hasBurst = this.policy.settings.burst !== undefined;
    if (hasBurst !== this.ownSupply instanceof BucketSupply) this.ownSupply = undefined;
  }

  /** Made late, since a policy learns of its app after it is built. */
  private get supply(): TokenSupply {
    if (this.ownSupply) return this.ownSupply;
    const { app, name, clock, settings: rate } = this.policy;
    const quota = this.key === undefined ? [name] : [name, this.key];
    const Supply = rate.burst === undefined ? WindowSupply : BucketSupply;
    return (this.ownSupply = new Supply(app.sharedTokens!, quota, rate, clock));
  }

  private advance(): void {
    if (this.run.count > 0) this.refuseThoseWhoCannotWait();
    if (this.run.count === 0 && this.queued > 0 && !this.isAsking) void this.ask();
  }

  private async ask(): Promise<void> {
    const { clock, settings } = this.policy;
    this.isAsking = true;
    this.askAgain?.cancel();
    const deadline = this.queue.last!.since + settings.maxWait;
    this.run = await this.supply.take(this.queued, Math.min(deadline, clock.now() + BOOKING_HORIZON_MS));
    this.checkedAt = clock.now();
    this.refuseThoseWhoCannotWait();
    this.isAsking = false;

    if (this.run.count > 0) return this.queue.serve();
    const wait = Math.min(this.run.nextAt - this.checkedAt, ASK_AGAIN_MS);
    if (this.queued > 0) this.askAgain = clock.setTimer(() => this.advance(), wait);
  }

  /** Tokens that fell due in a stall of the event loop would be spent together with those that follow them. */
  private nextTokenAt(now: number): number {
    const { run } = this;
    if (run.count > 0 && run.nextAt > this.checkedAt && run.nextAt <= now) {
      this.staleRuns = now - run.nextAt > this.supply.lifetimeMs ? this.staleRuns + 1 : 0;
      if (this.staleRuns > 0) run.count = this.staleRuns > MOST_RUNS_DROPPED ? 1 : 0;
      this.checkedAt = now;
      this.advance();
    }
    return run.count > 0 ? run.nextAt : Infinity;
  }

  private admit(attempt: Attempt): void {
    const { run } = this;
    run.count--;
    run.nextAt += run.intervalMs;
    this.policy.counts.permitted++;
    attempt.resume();
    this.advance();
  }

  /** The wait for the store's answer is no reason to refuse: only the wait for a token is. */
  private refuseThoseWhoCannotWait(): void {
    const { queue, run, policy } = this;
    const wait = run.nextAt - policy.clock.now();
    if (wait <= 0) return;
    // A refused attempt leaves the queue.
    while (queue.first && queue.first.since + policy.settings.maxWait < run.nextAt) {
      policy.refuse(queue.first.attempt, wait);
    }
  }
}
