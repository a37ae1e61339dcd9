// A scrape yields to the event loop. In one piece, that of 1,000 guarded methods would block it for hundreds of ms.
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import type { Registry } from 'prom-client';
import { asMetric, isOpenMetrics, type Snapshot } from './internals/collectors.js';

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

const OPEN_METRICS_END = '# EOF\n';
const HELP_AND_TYPE = /^(?:#.*\n)+/;

/** Has prom-client write a few samples at a time. It would write them all in one turn of the event loop. */
export async function writeText(snapshots: Snapshot[], newRegistry: () => Registry): Promise<string> {
  const inOpenMetrics = isOpenMetrics(newRegistry());
  const parts: Buffer[] = [];
  for (const snapshot of snapshots) {
    for (const [index, values] of stepsOf(snapshot.values ?? []).entries()) {
      while (timeSlice.isSpent) await timeSlice.next();
      const text = await textOf({ ...snapshot, values }, newRegistry());
      const lines = inOpenMetrics ? text.slice(0, -OPEN_METRICS_END.length) : text;
      parts.push(Buffer.from(index === 0 ? lines : lines.replace(HELP_AND_TYPE, '')));
    }
  }
  return Buffer.concat(parts).toString() + (inOpenMetrics ? OPEN_METRICS_END : '');
}

/** A metric with no values still gets one step, for its help and type. */
function stepsOf(values: readonly unknown[]): unknown[][] {
  const length = Math.max(Math.ceil(values.length / SAMPLES_PER_STEP), 1);
  return Array.from({ length }, (_, step) => values.slice(step * SAMPLES_PER_STEP, (step + 1) * SAMPLES_PER_STEP));
}

function textOf(snapshot: Snapshot, emptyRegistry: Registry): Promise<string> {
  emptyRegistry.registerMetric(asMetric(snapshot));
  return emptyRegistry.metrics();
}
