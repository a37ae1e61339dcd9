import type { Attempt } from '../call/attempt.js';
import type { Pass } from '../call/guard.js';
import type { Plan } from '../call/plan.js';
import { RateLimitExceededError } from '../errors.js';
import { type Linked, LinkedList } from '../linked-list.js';
import { POLICY_RULES } from '../options/policy.options.js';
import { readOptions, required } from '../options/read-options.js';
import { Policy } from '../policy.js';
import type { Timer } from '../time/clock.js';
import { RATE_LIMIT_DEFAULTS, RATE_LIMIT_RULES, type RateLimitOptions } from './rate-limit.options.js';
import { TokenBucket } from './token-bucket.js';

const RULES = { ...POLICY_RULES, ...RATE_LIMIT_RULES };

/** Paces the calls that this process makes. Callers wait for a token in the order they came. */
export class RateLimitPolicy extends Policy {
  /** @internal */
  readonly maxWait: number;
  /** @internal */
  readonly counts = { permitted: 0, refused: 0 };
  private readonly bucket: TokenBucket;
  private readonly waiters = new LinkedList<Waiter>();
  private timer: Timer | undefined = undefined;

  constructor(options: RateLimitOptions) {
    const settings = { ...RATE_LIMIT_DEFAULTS, ...readOptions('Rate limit', RULES, options) };
    super(settings);
    const limit = required('Rate limit', 'limit', settings.limit);
    this.maxWait = settings.maxWait;
    this.bucket = new TokenBucket(limit, settings.period, this.clock.now());
  }

  /** Callers waiting for a token. */
  get queued(): number {
    return this.waiters.size;
  }

  /** @internal */
  enter(attempt: Attempt): Pass | undefined {
    this.bucket.refill(attempt.now(this.clock));
    const wait = this.bucket.waitFor(this.waiters.size + 1);
    if (wait > this.maxWait) {
      this.counts.refused++;
      attempt.refuse(new RateLimitExceededError(this.name, wait));
      return undefined;
    }
    if (wait === 0 && this.waiters.size === 0) {
      this.takeToken();
      return undefined;
    }
    const waiter = new Waiter(this, attempt);
    attempt.pause();
    this.waiters.push(waiter);
    this.watchQueue();
    return waiter;
  }

  /** @internal */
  leave(waiter: Waiter): void {
    this.waiters.remove(waiter);
    this.watchQueue();
  }

  /** @internal */
  protected parts(): Pick<Plan, 'retry' | 'guards'> {
    return { retry: undefined, guards: [this] };
  }

  private takeToken(): void {
    this.bucket.take();
    this.counts.permitted++;
  }

  /** One timer, for the first waiter, and none without waiters. */
  private watchQueue(): void {
    if (this.waiters.size > 0) {
      this.timer ??= this.clock.setTimer(() => this.admitWaiters(), this.bucket.waitFor(1));
    } else {
      this.timer?.cancel();
      this.timer = undefined;
    }
  }

  private admitWaiters(): void {
    this.bucket.refill(this.clock.now());
    for (
      let waiter = this.waiters.first;
      waiter && this.bucket.waitFor(1) === 0;
      waiter = this.waiters.first
    ) {
      this.waiters.remove(waiter);
      this.takeToken();
      waiter.attempt.resume();
    }
    // The work that was resumed may have joined or left the queue, and set a timer of its own.
    this.timer?.cancel();
    this.timer = undefined;
    this.watchQueue();
  }
}

class Waiter implements Pass, Linked<Waiter> {
  outer: Pass | undefined = undefined;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;

  constructor(
    private readonly policy: RateLimitPolicy,
    readonly attempt: Attempt,
  ) {}

  answered(): void {
    this.policy.leave(this);
  }

  ended(): void {}
}
