import type { Guard, GuardedAttempt } from '../../engine/attempt.js';
import type { Policy } from '../../engine/policy.js';
import { WaitQueue } from '../../engine/wait-queue.js';
import type { PacerCounts } from './pacer.js';
import type { Quota } from './quota.js';
import { RateLimitExceededError } from './rate-limit.error.js';
import type { RateLimitSettings } from './rate-limit.options.js';
import { type TokenRun, TokenSupply, TURN_MS } from './token-supply.js';

const ADMIT_ALL: Guard = { enter() {} };

/** The tokens of a limit that all replicas share, or of one of its keys. Callers wait here in the order they came. */
export class SharedQuota implements Quota, Guard {
  readonly mayWait = true;
  /** A token is taken only as the work starts. One that was kept through a later queue would be spent too late. */
  readonly arrivals = ADMIT_ALL;
  readonly starts = this;
  private readonly waiters: WaitQueue;
  private run: TokenRun = { nextAt: 0, count: 0, intervalMs: 0 };
  private receivedAt = -Infinity;
  private newestDeadline = -Infinity;
  private isAsking = false;
  private ownSupply: TokenSupply | undefined = undefined;

  constructor(
    private readonly policy: Policy,
    private readonly settings: RateLimitSettings,
    private readonly counts: PacerCounts,
    private readonly key: string | undefined,
  ) {
    this.waiters = new WaitQueue(policy.clock, {
      dueAt: () => (this.run.count > 0 ? this.run.nextAt : Infinity),
      onDue: ({ attempt }) => this.admit(attempt),
    });
  }

  get queued(): number {
    return this.waiters.size;
  }

  enter(attempt: GuardedAttempt): void {
    const now = attempt.call.now(this.policy.clock);
    const leastWait = this.queued * this.supply.intervalMs - this.supply.toleranceMs;
    if (leastWait > this.settings.maxWait) return this.refuse(attempt, leastWait);

    // A token that was booked for a caller who left is good only for a moment.
    if (this.queued === 0 && now - this.run.nextAt > TURN_MS) this.run.count = 0;
    this.newestDeadline = now + this.settings.maxWait;
    attempt.pause(this.policy.name, 'token');
    this.waiters.add(attempt);
    this.advance();
  }

  isIdle(now: number): boolean {
    return this.queued === 0 && !this.isAsking && this.supply.isFull(now);
  }

  /** The supply reads the settings as it asks. */
  reconfigure(): void {}

  /** Made late, since a policy learns of its app after it is built. */
  private get supply(): TokenSupply {
    const { app, name, clock } = this.policy;
    const bucket = this.key === undefined ? [name] : [name, this.key];
    return (this.ownSupply ??= new TokenSupply(app.sharedTokens!, bucket, this.settings, clock));
  }

  private advance(): void {
    if (this.run.count > 0) this.refuseThoseWhoCannotWait();
    if (this.run.count === 0 && this.queued > 0 && !this.isAsking) void this.ask();
  }

  private async ask(): Promise<void> {
    this.isAsking = true;
    this.run = await this.supply.take(this.queued, this.newestDeadline);
    this.receivedAt = this.policy.clock.now();
    this.refuseThoseWhoCannotWait();
    this.isAsking = false;
    this.waiters.serve();
    this.advance();
  }

  private admit(attempt: GuardedAttempt): void {
    const { run } = this;
    // After a stall of the event loop, the overdue tokens would all be spent at once.
    const hasStalled = run.nextAt > this.receivedAt && this.policy.clock.now() - run.nextAt > TURN_MS;
    run.count = hasStalled ? 0 : run.count - 1;
    run.nextAt += run.intervalMs;
    this.counts.permitted++;
    attempt.resume();
    this.advance();
  }

  /** The wait for the store's answer is no reason to refuse: only the wait for a token is. */
  private refuseThoseWhoCannotWait(): void {
    const { waiters, run } = this;
    const wait = run.nextAt - this.policy.clock.now();
    if (wait <= 0) return;
    // A refused attempt leaves the line.
    while (waiters.first && waiters.first.since + this.settings.maxWait < run.nextAt) {
      this.refuse(waiters.first.attempt, wait);
    }
  }

  private refuse(attempt: GuardedAttempt, wait: number): void {
    this.counts.refused++;
    attempt.refuse(new RateLimitExceededError(this.policy.name, Math.ceil(wait)));
  }
}
