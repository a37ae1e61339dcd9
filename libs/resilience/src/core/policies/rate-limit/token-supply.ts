import type { BucketRequest, SharedTokens, TokenGrant } from '../../engine/shared-tokens.js';
import type { Clock } from '../../time/clock.js';
import { type Meter, meterFor, type Rate, SLICES, SlidingLog } from './meters.js';

const SHORTEST_LIFETIME_MS = 50;
/** A replica books a bucket this far ahead and no further, so that little is promised when the store goes down. */
const TURN_MS = 50;

/** Tokens that this replica may spend, each from its own time on the policy's clock. */
export interface TokenRun {
  nextAt: number;
  count: number;
  readonly intervalMs: number;
}

/** One quota's tokens: from the store or, while that is down, from this replica's share of the rate. */
export abstract class TokenSupply {
  /** Whether it has spent tokens of which the store has not heard. */
  abstract readonly isOnShare: boolean;
  /** A token is good for this long after it falls due. */
  abstract readonly lifetimeMs: number;

  constructor(
    protected readonly store: SharedTokens,
    protected readonly quota: readonly string[],
    /** A reload changes it in place. */
    protected readonly rate: Rate,
    protected readonly clock: Clock,
  ) {}

  /** How long a caller behind this many others would wait even in an idle fleet. */
  abstract leastWait(queued: number): number;
  /** Whether all that it knows to be spent has come back. */
  abstract isFull(now: number): boolean;
  /** Up to `wanted` tokens, of which none falls due after `latestAt`. */
  abstract take(wanted: number, latestAt: number): Promise<TokenRun>;
}

/** For a limit with no burst: at most `limit` starts in any period. */
export class WindowSupply extends TokenSupply {
  /** This replica's part of what the store last counted, and what it has spent without the store since. */
  private share: Meter = new SlidingLog(this.rate);
  private spentOnShare = 0;
  private lastOnShareAt = -Infinity;
  private wasAnswered = false;

  get isOnShare(): boolean {
    return this.spentOnShare > 0;
  }

  get lifetimeMs(): number {
    return Math.max(SHORTEST_LIFETIME_MS, this.rate.period / 100);
  }

  leastWait(queued: number): number {
    return Math.floor(queued / this.rate.limit) * this.rate.period;
  }

  isFull(now: number): boolean {
    return this.share.spent(now) === 0;
  }

  /** No more than a share at a time, so that replicas take turns and little is promised when the store goes down. */
  async take(wanted: number, latestAt: number): Promise<TokenRun> {
    const { store, quota, rate, clock } = this;
    const { replicas, present } = store.fleet;
    const { limit: share } = this.shareRate;
    const unreported = clock.now() - this.lastOnShareAt < this.windowMs ? Math.min(this.spentOnShare, share) : 0;
    const sliceMs = Math.ceil(rate.period / SLICES);
    const grant = await store.reserve({
      kind: 'window',
      quota,
      wanted: Math.min(wanted, share),
      // Those who seem absent may be back in a moment, and a booking under the lower limit would be far too late.
      latestMs: present < replicas ? 0 : Math.max(latestAt - clock.now(), 0),
      limit: Math.max(rate.limit - (replicas - present) * share, 1),
      windowMs: this.windowMs + sliceMs,
      sliceMs,
      unreported,
      leastUsed: unreported * replicas,
    });
    if (!grant) return this.takeFromShare(wanted);

    // A slow answer must not move the starts into the next period.
    const answerMs = Math.max(store.fleet.now() - grant.madeAt!, 0);
    const nextAt = clock.now() + Math.max(grant.firstMs - answerMs, 0);
    this.spentOnShare = 0;
    this.wasAnswered = true;
    this.share = new SlidingLog(this.shareRate);
    this.share.take(Math.ceil(grant.used! / replicas), grant.count > 0 ? nextAt : clock.now());
    return { nextAt, count: grant.count, intervalMs: 0 };
  }

  /** A call starts a little after its token fell due, so its token comes back that much later. */
  private get windowMs(): number {
    return this.rate.period + Math.min(this.lifetimeMs, this.rate.period / 20);
  }

  /** With more replicas than tokens, each gets one in a longer period. */
  private get shareRate(): Rate {
    const share = this.rate.limit / this.store.fleet.replicas;
    return { limit: Math.max(Math.floor(share), 1), period: this.windowMs / Math.min(share, 1) };
  }

  private takeFromShare(wanted: number): TokenRun {
    const { shareRate } = this;
    const now = this.clock.now();
    // The others went on spending after the store's last answer, up to its outage.
    this.share = this.wasAnswered
      ? meterFor(shareRate, now, this.share.spent(now))
      : this.share.withRate(shareRate, now);
    this.wasAnswered = false;
    const wait = this.share.waitFor(1, now);
    // Nothing is booked ahead, since the store may be back by then.
    if (wait > 0) return { nextAt: now + wait, count: 0, intervalMs: 0 };

    const count = Math.min(wanted, shareRate.limit - this.share.spent(now));
    this.share.take(count, now);
    this.spentOnShare += count;
    this.lastOnShareAt = now;
    return { nextAt: now, count, intervalMs: 0 };
  }
}

/** For a limit with a burst: a token bucket. */
export class BucketSupply extends TokenSupply {
  isOnShare = false;
  /** When the last token fell due, as of the last answer. An earlier time stands for the tokens earned since. */
  private lastAt = -Infinity;
  /** Whether the store's last answer left the bucket empty, so that other replicas may hold bookings. */
  private wasDrained = false;

  get lifetimeMs(): number {
    return Math.max(SHORTEST_LIFETIME_MS, this.intervalMs / 100);
  }

  leastWait(queued: number): number {
    return (queued + 1) * this.intervalMs - this.refillMs;
  }

  isFull(now: number): boolean {
    return this.lastAt <= now - this.refillMs;
  }

  async take(wanted: number, latestAt: number): Promise<TokenRun> {
    const { store, clock } = this;
    const request = this.request(wanted, latestAt, store.fleet.replicas / store.fleet.present);
    const grant = await store.reserve(request);
    if (!grant) return this.takeFromShare(wanted, latestAt);

    const run = this.accept(grant, request);
    this.isOnShare = false;
    this.wasDrained = this.lastAt + request.intervalMs > clock.now();
    return run;
  }

  /** The time in which the whole fleet earns one token. */
  private get intervalMs(): number {
    return this.rate.period / this.rate.limit;
  }

  private get refillMs(): number {
    return (this.rate.burst ?? 1) * this.intervalMs;
  }

  private takeFromShare(wanted: number, latestAt: number): TokenRun {
    const { replicas } = this.store.fleet;
    if (!this.isOnShare && this.wasDrained) this.lastAt = this.firstSlotAfterBookings() - replicas * this.intervalMs;
    this.isOnShare = true;
    const request = this.request(wanted, latestAt, replicas);
    return this.accept(grantFor(request), request);
  }

  /** Replicas lose the store together. Each takes a slot of its own, or they would all spend in step. */
  private firstSlotAfterBookings(): number {
    const { intervalMs } = this;
    const { fleet } = this.store;
    const bookedUntil = this.lastAt + intervalMs + (fleet.replicas - 1) * Math.max(intervalMs, TURN_MS);
    const onStoreClock = bookedUntil + fleet.now() - this.clock.now();
    const roundMs = fleet.replicas * intervalMs;
    const sinceOwnSlot = (onStoreClock - fleet.rank * intervalMs) % roundMs;
    return bookedUntil + roundMs - sinceOwnSlot;
  }

  private request(wanted: number, latestAt: number, slowdown: number): BucketRequest {
    const { quota, clock, store, refillMs } = this;
    const now = clock.now();
    // The store knows nothing of what was spent without it.
    const nextOfShareMs = this.isOnShare ? this.lastAt + store.fleet.replicas * this.intervalMs - now : -Infinity;
    return {
      kind: 'bucket',
      quota,
      wanted,
      intervalMs: this.intervalMs * slowdown,
      refillMs,
      earliestMs: Math.max(nextOfShareMs, this.intervalMs - refillMs),
      latestMs: Math.max(latestAt - now, 0),
      turnMs: TURN_MS,
    };
  }

  private accept({ firstMs, count }: TokenGrant, { intervalMs }: BucketRequest): TokenRun {
    const nextAt = this.clock.now() + firstMs;
    this.lastAt = nextAt + (count - 1) * intervalMs;
    return { nextAt, count, intervalMs };
  }
}

/** What a bucket grants whose next token is due at `earliestMs`. Each store has this rule in its own language. */
export function grantFor({ wanted, intervalMs, earliestMs, latestMs, turnMs }: BucketRequest): TokenGrant {
  const lastMs = Math.min(Math.max(earliestMs, 0) + turnMs, latestMs);
  // The small addend keeps a rounding error from costing a full bucket its last token.
  const due = Math.floor((lastMs - earliestMs) / intervalMs + 1e-6) + 1;
  return { firstMs: earliestMs, count: Math.max(Math.min(wanted, due), 0) };
}
