import type { Guard, Attempt } from '../../engine/attempt.js';
import type { KeyState } from '../../engine/keyed-states.js';
import type { Policy } from '../../engine/policy.js';
import { WaitQueue } from '../../engine/wait-queue.js';
import { type Meter, meterFor } from './meters.js';
import type { RateLimitSettings } from './rate-limit.options.js';

/** What the quotas of one limit have in common. */
export interface Limiter extends Policy {
  readonly settings: RateLimitSettings;
  readonly counts: { permitted: number };
  refuse(attempt: Attempt, waitMs: number): void;
}

/** The tokens of one limit, or of one of its keys. */
export interface Quota extends KeyState {
  /** Meets an attempt at the limit's own place in the order. */
  readonly arrivals: Guard;
  /** Meets it after its last wait. */
  readonly starts: Guard;
  readonly queued: number;
  reconfigure(): void;
}

/** Tokens that only this process draws from. */
export class LocalQuota implements Quota {
  readonly arrivals: Pacer;
  /** Calls that got their tokens one by one can pile up in a later queue, and would leave it all at once. */
  readonly starts: Pacer;

  /** A key may have spent from `common` until now, so it starts with no more than is left there. */
  constructor(policy: Limiter, common?: LocalQuota) {
    this.arrivals = new Pacer(policy, true, common?.arrivals);
    this.starts = new Pacer(policy, false, common?.starts);
  }

  get queued(): number {
    return this.arrivals.queue.size + this.starts.queue.size;
  }

  isIdle(now: number): boolean {
    return this.arrivals.isIdle(now) && this.starts.isIdle(now);
  }

  reconfigure(): void {
    this.arrivals.reconfigure();
    this.starts.reconfigure();
  }
}

/** Lets attempts by as fast as its meter allows, in the order they came. */
class Pacer implements Guard {
  readonly mayWait = true;
  readonly queue: WaitQueue;
  private meter: Meter;

  constructor(
    private readonly policy: Limiter,
    /** Otherwise it paces attempts that were permitted before, and refuses none. */
    private readonly grantsPermits: boolean,
    model: Pacer | undefined,
  ) {
    const { clock, settings } = policy;
    this.meter = model?.meter.withRate(settings, clock.now()) ?? meterFor(settings, clock.now());
    this.queue = new WaitQueue(clock, {
      dueAt: (_first, now) => now + this.meter.waitFor(1, now),
      onDue: ({ attempt }) => {
        this.takeToken(clock.now());
        attempt.resume();
      },
    });
  }

  enter(attempt: Attempt): void {
    const { policy, queue } = this;
    const now = attempt.call.now(policy.clock);
    const wait = this.meter.waitFor(queue.size + 1, now);
    if (wait === 0 && queue.size === 0) return this.takeToken(now);
    if (this.grantsPermits && wait > policy.settings.maxWait) return policy.refuse(attempt, wait);
    if (attempt.call.options.skipsWaits) return;

    attempt.pause(policy.name, 'token');
    queue.add(attempt);
  }

  isIdle(now: number): boolean {
    return this.queue.size === 0 && this.meter.spent(now) === 0;
  }

  reconfigure(): void {
    this.meter = this.meter.withRate(this.policy.settings, this.policy.clock.now());
    this.queue.rearm();
  }

  private takeToken(now: number): void {
    this.meter.take(1, now);
    if (this.grantsPermits) this.policy.counts.permitted++;
  }
}
