export interface Rate {
  readonly limit: number;
  readonly period: number;
  readonly burst?: number | undefined;
}

/** Counts the calls that have started, and says when more may. */
export interface Meter {
  /** The tokens that are taken and have not come back. */
  spent(now: number): number;
  /** How long until this many more calls can have started. */
  waitFor(tokens: number, now: number): number;
  take(tokens: number, now: number): void;
  /** A meter for another rate, or a copy, that knows what this one has spent. */
  withRate(rate: Rate, now: number): Meter;
}

/** A log merges the starts of one slice of its period, so that it stays short however high the limit is. */
export const SLICES = 100;

export function meterFor(rate: Rate, now: number, spent = 0): Meter {
  const { limit, period, burst } = rate;
  if (burst !== undefined) return new TokenBucket({ limit, period, burst }, now, Math.max(burst - spent, 0));

  const log = new SlidingLog(rate);
  if (spent > 0) log.take(Math.ceil(spent), now);
  return log;
}

/** At most `limit` starts in any `period`. Each token comes back one period after it was taken. */
export class SlidingLog implements Meter {
  private readonly limit: number;
  private readonly period: number;
  /** Oldest first. The starts of a slice all count until a period after its last. */
  private slices: { readonly firstAt: number; lastAt: number; starts: number }[] = [];
  private starts = 0;

  constructor({ limit, period }: Rate) {
    this.limit = limit;
    this.period = period;
  }

  spent(now: number): number {
    const { slices } = this;
    while (slices.length > 0 && slices[0]!.lastAt + this.period <= now) this.starts -= slices.shift()!.starts;
    return this.starts;
  }

  waitFor(tokens: number, now: number): number {
    const spent = this.spent(now);
    if (spent + tokens <= this.limit) return 0;

    const wholePeriods = Math.floor((tokens - 1) / this.limit);
    let lacking = spent + tokens - (wholePeriods + 1) * this.limit;
    const freeing = lacking > 0 ? this.slices.find(({ starts }) => (lacking -= starts) <= 0) : undefined;
    const wait = freeing ? freeing.lastAt + this.period - now : 0;
    return wait + wholePeriods * this.period;
  }

  take(tokens: number, now: number): void {
    const newest = this.slices.at(-1);
    const sliceLength = this.limit > SLICES ? this.period / SLICES : 0;
    this.starts += tokens;
    if (newest && now - newest.firstAt <= sliceLength) {
      newest.lastAt = Math.max(newest.lastAt, now);
      newest.starts += tokens;
    } else {
      this.slices.push({ firstAt: now, lastAt: now, starts: tokens });
    }
  }

  withRate(rate: Rate, now: number): Meter {
    const spent = this.spent(now);
    if (rate.burst !== undefined) return meterFor(rate, now, spent);

    const log = new SlidingLog(rate);
    log.slices = this.slices.map((slice) => ({ ...slice }));
    log.starts = spent;
    return log;
  }
}

/** Holds up to `burst` tokens, and refills evenly. */
class TokenBucket implements Meter {
  /** A token is `period` units of credit, and a millisecond earns `limit`. That keeps whole times exact. */
  private credit: number;

  constructor(
    private readonly rate: { readonly limit: number; readonly period: number; readonly burst: number },
    private refilledAt: number,
    tokens: number,
  ) {
    this.credit = tokens * rate.period;
  }

  spent(now: number): number {
    this.refill(now);
    return this.rate.burst - this.credit / this.rate.period;
  }

  waitFor(tokens: number, now: number): number {
    this.refill(now);
    const lacking = tokens * this.rate.period - this.credit;
    return lacking > 0 ? Math.ceil(lacking / this.rate.limit) : 0;
  }

  take(tokens: number, now: number): void {
    this.refill(now);
    this.credit -= tokens * this.rate.period;
  }

  /** Another bucket keeps the tokens that this one has earned, as far as they fit. */
  withRate(rate: Rate, now: number): Meter {
    const spent = this.spent(now);
    const left = this.rate.burst - spent;
    return meterFor(rate, now, rate.burst === undefined ? spent : Math.max(rate.burst - left, 0));
  }

  private refill(now: number): void {
    if (now <= this.refilledAt) return;
    const { limit, period, burst } = this.rate;
    this.credit = Math.min(this.credit + (now - this.refilledAt) * limit, burst * period);
    this.refilledAt = now;
  }
}
