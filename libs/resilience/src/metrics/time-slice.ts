import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 4;

/** How many samples a scrape handles between two looks at the time. */
export const SAMPLES_PER_STEP = 250;

/**
 * The time that scraping may take in one turn of the event loop. All collectors share it, since they run side by side.
 * Wait in a loop: another may have spent the new slice before you wake.
 */
class TimeSlice {
  private beganAt = -Infinity;
  private nextSlice: Promise<void> | undefined;

  get isSpent(): boolean {
    return performance.now() - this.beganAt > SLICE_MS;
  }

  next(): Promise<void> {
    this.nextSlice ??= setImmediate().then(() => {
      this.beganAt = performance.now();
      this.nextSlice = undefined;
    });
    return this.nextSlice;
  }
}

export const timeSlice = new TimeSlice();
