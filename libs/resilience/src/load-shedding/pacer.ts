import { type EventLoop, TURN_MS } from './event-loop.js';

/** Slightly faster than the estimate allows, so that its errors do not leave the loop idle. */
const PACING_GAIN = 1.1;
const INITIAL_COST_MS = 0.5;
const SAMPLE_MS = 25;
/** The loop's utilization in a sample. */
const SATURATED = 0.9;
const MOSTLY_IDLE = 0.5;

/**
 * The factors by which one sample may move the estimate. It rises slowly and falls fast, so it follows the cheaper
 * requests: a rare costly one, a pause or a throttled CPU would otherwise leave the loop idle afterwards.
 */
const MAX_RISE = 1.15;
const MAX_FALL = 0.5;
/** For an estimate that holds requests back from a loop with time to spare. Their work may be yet to come. */
const DECAY = 0.95;

/**
 * Starts requests no faster than the event loop can do their work: a token bucket of the loop's time.
 * Without it, the whole queue would start while the first requests wait for their database, and all compute at once.
 */
export class Pacer {
  /** The loop's busy time for each request that ends, which includes what a handler computes after an `await`. */
  costMs = INITIAL_COST_MS;
  /** In the last sample, requests were held back from a loop that was mostly idle. */
  isTooSlow = false;
  private creditMs = TURN_MS;
  private refilledAt: number;
  private sample = { beganAt: 0, idleTimeBefore: 0, ended: 0, hasHeldBack: false };

  constructor(private readonly loop: EventLoop) {
    this.refilledAt = loop.now();
    this.beginSample();
  }

  /** How long until the next request may start; 0 if it may now. */
  delayMs(now: number): number {
    this.creditMs = Math.min(this.creditMs + (now - this.refilledAt) * PACING_GAIN, TURN_MS);
    this.refilledAt = now;
    return Math.max(-this.creditMs / PACING_GAIN, 0);
  }

  noteStarted(): void {
    this.creditMs -= this.costMs;
  }

  noteEnded(): void {
    this.sample.ended++;
    this.estimateIfDue();
  }

  noteHeldBack(): void {
    this.sample.hasHeldBack = true;
    this.estimateIfDue();
  }

  private estimateIfDue(): void {
    const { beganAt, idleTimeBefore, ended, hasHeldBack } = this.sample;
    const elapsedMs = this.loop.now() - beganAt;
    if (elapsedMs < SAMPLE_MS) return;

    const busyMs = elapsedMs - (this.loop.idleTime() - idleTimeBefore);
    const utilization = busyMs / elapsedMs;
    const measuredMs = ended > 0 ? busyMs / ended : Infinity;
    // Unless requests fill the loop, its busy time may be mostly that of other work, and cannot raise the estimate.
    let maxFactor = hasHeldBack ? DECAY : 1;
    if (utilization >= SATURATED) maxFactor = ended > 0 ? MAX_RISE : 1;
    this.costMs = Math.min(Math.max(measuredMs, this.costMs * MAX_FALL), this.costMs * maxFactor, TURN_MS);
    this.isTooSlow = hasHeldBack && utilization < MOSTLY_IDLE;
    this.beginSample();
  }

  private beginSample(): void {
    this.sample = { beganAt: this.loop.now(), idleTimeBefore: this.loop.idleTime(), ended: 0, hasHeldBack: false };
  }
}
