import type { SharedTokens, TokenGrant, TokenRequest } from '../../engine/shared-tokens.js';
import type { Clock } from '../../time/clock.js';
import type { Rate } from './token-bucket.js';

/** A replica books this far ahead and no further, so that little is promised when the store goes down. */
export const TURN_MS = 50;

/** Tokens that this replica may spend, each from its own time on the policy's clock. */
export interface TokenRun {
  nextAt: number;
  count: number;
  readonly intervalMs: number;
}

/** One bucket's tokens: from the store or, while that is down, from this replica's share of the rate. */
export class TokenSupply {
  /** When the next token is due, as of the last answer. A time in the past stands for the tokens earned since. */
  private nextAt = -Infinity;
  private isOnShare = false;
  /** Whether the store's last answer left the bucket empty, so that other replicas may hold bookings. */
  private wasDrained = false;

  constructor(
    private readonly store: SharedTokens,
    private readonly bucket: readonly string[],
    private readonly rate: Rate,
    private readonly clock: Clock,
  ) {}

  /** The time in which the whole fleet earns one token. */
  get intervalMs(): number {
    return this.rate.period / this.rate.limit;
  }

  /** The time in which it earns a full bucket, less one token. */
  get toleranceMs(): number {
    return ((this.rate.burst ?? this.rate.limit) - 1) * this.intervalMs;
  }

  isFull(now: number): boolean {
    return this.nextAt <= now - this.toleranceMs;
  }

  /** Up to `wanted` tokens, of which none falls due after `latestAt`. */
  async take(wanted: number, latestAt: number): Promise<TokenRun> {
    const { replicas, present } = this.store.fleet;
    const request = this.request(wanted, latestAt, replicas / present);
    const grant = await this.store.reserve(request);
    if (!grant) return this.takeFromShare(wanted, latestAt);

    const run = this.accept(grant, request);
    this.isOnShare = false;
    this.wasDrained = this.nextAt > this.clock.now();
    return run;
  }

  private takeFromShare(wanted: number, latestAt: number): TokenRun {
    if (!this.isOnShare && this.wasDrained) this.nextAt = this.firstSlotAfterBookings();
    this.isOnShare = true;
    const request = this.request(wanted, latestAt, this.store.fleet.replicas);
    return this.accept(grantFor(request), request);
  }

  /** Replicas lose the store together. Each takes a slot of its own, or they would all spend in step. */
  private firstSlotAfterBookings(): number {
    const { fleet } = this.store;
    const bookedUntil = this.nextAt + (fleet.replicas - 1) * Math.max(this.intervalMs, TURN_MS);
    const onStoreClock = bookedUntil + fleet.now() - this.clock.now();
    const roundMs = fleet.replicas * this.intervalMs;
    const sinceOwnSlot = (onStoreClock - fleet.rank * this.intervalMs) % roundMs;
    return bookedUntil + roundMs - sinceOwnSlot;
  }

  private request(wanted: number, latestAt: number, slowdown: number): TokenRequest {
    const { bucket, toleranceMs } = this;
    const now = this.clock.now();
    // The store knows nothing of what was spent without it.
    const earliestMs = this.isOnShare ? Math.max(this.nextAt - now, -toleranceMs) : -toleranceMs;
    const latestMs = Math.max(latestAt - now, 0);
    return {
      bucket,
      wanted,
      intervalMs: this.intervalMs * slowdown,
      toleranceMs,
      earliestMs,
      latestMs,
      turnMs: TURN_MS,
    };
  }

  private accept({ firstMs, count }: TokenGrant, { intervalMs }: TokenRequest): TokenRun {
    const firstAt = this.clock.now() + firstMs;
    this.nextAt = firstAt + count * intervalMs;
    return { nextAt: firstAt, count, intervalMs };
  }
}

/** What a bucket grants whose next token is due at `earliestMs`. Each store has this rule in its own language. */
export function grantFor({ wanted, intervalMs, earliestMs, latestMs, turnMs }: TokenRequest): TokenGrant {
  const lastMs = Math.min(Math.max(earliestMs, 0) + turnMs, latestMs);
  // The small addend keeps a rounding error from costing a full bucket its last token.
  const due = Math.floor((lastMs - earliestMs) / intervalMs + 1e-6) + 1;
  return { firstMs: earliestMs, count: Math.max(Math.min(wanted, due), 0) };
}
