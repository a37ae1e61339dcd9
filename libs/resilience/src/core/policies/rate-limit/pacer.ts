import type { Guard, GuardedAttempt } from '../../engine/attempt.js';
import type { Policy } from '../../engine/policy.js';
import { WaitQueue } from '../../engine/wait-queue.js';
import { RateLimitExceededError } from './rate-limit.error.js';
import type { RateLimitSettings } from './rate-limit.options.js';
import { TokenBucket } from './token-bucket.js';

export type PacerCounts = { permitted: number; refused: number };

/** Lets attempts by as fast as its bucket refills, in the order they came. */
export class Pacer implements Guard {
  readonly mayWait = true;
  readonly bucket: TokenBucket;
  private readonly waiters: WaitQueue;

  constructor(
    private readonly policy: Policy,
    private readonly settings: RateLimitSettings,
    /** Without them, it paces attempts that were permitted before, and refuses none. */
    private readonly counts?: PacerCounts,
  ) {
    this.bucket = new TokenBucket(settings, policy.clock.now());
    this.waiters = new WaitQueue(policy.clock, {
      dueAt: () => this.bucket.refilledAt + this.bucket.waitFor(1),
      onDue: ({ attempt }) => this.admitWaiter(attempt),
    });
  }

  get queued(): number {
    return this.waiters.size;
  }

  enter(attempt: GuardedAttempt): void {
    const { name, clock } = this.policy;
    this.bucket.refill(attempt.call.now(clock));
    const wait = this.bucket.waitFor(this.queued + 1);
    if (wait === 0 && this.queued === 0) return this.takeToken();

    if (this.counts && wait > this.settings.maxWait) {
      this.counts.refused++;
      return attempt.refuse(new RateLimitExceededError(name, wait));
    }
    if (attempt.call.skipsWaits) return;
    attempt.pause(name, 'token');
    this.waiters.add(attempt);
  }

  isIdle(now: number): boolean {
    if (this.queued > 0) return false;
    this.bucket.refill(now);
    return this.bucket.isFull;
  }

  reconfigure(): void {
    this.bucket.changeRate(this.settings, this.policy.clock.now());
    this.waiters.rearm();
  }

  private admitWaiter(attempt: GuardedAttempt): void {
    this.bucket.refill(this.policy.clock.now());
    this.takeToken();
    attempt.resume();
  }

  private takeToken(): void {
    this.bucket.take();
    if (this.counts) this.counts.permitted++;
  }
}
