import { type EventLoop, TURN_MS } from './event-loop.js';

const FIRST_GUESS_MS = 0.5;
const SAMPLE_MS = 25;
/** A loop that is busy for this share of a sample has no time to spare. */
const SATURATED = 0.9;
const MOSTLY_IDLE = 0.5;
/** What is left of an estimate that made requests wait beside an idle loop. Their work may be yet to come. */
const DECAY = 0.95;

/**
 * Estimates how much of the event loop's time one request takes: its busy time for each request that ends.
 * That includes what a handler computes after an `await`, which cannot be seen when the request starts.
 */
export class RequestCost {
  ms = FIRST_GUESS_MS;
  /** In the last sample, the estimate made requests wait beside a loop that was mostly idle. */
  isInDoubt = false;
  /** The estimate is the median of three samples, so that one long pause does not move it. */
  private readonly samples = [FIRST_GUESS_MS, FIRST_GUESS_MS, FIRST_GUESS_MS];
  private sampleBeganAt: number;
  private busyTimeBefore: number;
  private ended = 0;
  private hasHeldBack = false;

  constructor(private readonly loop: EventLoop) {
    this.sampleBeganAt = loop.now();
    this.busyTimeBefore = loop.busyTime();
  }

  noteEnded(): void {
    this.ended++;
    this.sampleIfDue();
  }

  /** A request waits because of this estimate. */
  noteHeldBack(): void {
    this.hasHeldBack = true;
    this.sampleIfDue();
  }

  private sampleIfDue(): void {
    const now = this.loop.now();
    const elapsed = now - this.sampleBeganAt;
    if (elapsed < SAMPLE_MS) return;

    const busyTime = this.loop.busyTime();
    const busyMs = busyTime - this.busyTimeBefore;
    this.add(this.sampleOf(busyMs, elapsed));
    this.isInDoubt = this.hasHeldBack && busyMs < elapsed * MOSTLY_IDLE;
    this.sampleBeganAt = now;
    this.busyTimeBefore = busyTime;
    this.ended = 0;
    this.hasHeldBack = false;
  }

  private sampleOf(busyMs: number, elapsedMs: number): number {
    const measured = this.ended > 0 ? busyMs / this.ended : Infinity;
    if (busyMs >= elapsedMs * SATURATED) return this.ended > 0 ? Math.min(measured, TURN_MS) : this.ms;

    // With time to spare, the busy time may be mostly that of other work. So it can only lower the estimate.
    return Math.min(measured, this.hasHeldBack ? this.ms * DECAY : this.ms);
  }

  private add(sample: number): void {
    this.samples.shift();
    this.samples.push(sample);
    this.ms = this.samples.toSorted((one, other) => one - other)[1]!;
  }
}
