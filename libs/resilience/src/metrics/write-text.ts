import type { Metric, Registry } from 'prom-client';
import { isOpenMetrics, type Snapshot } from './collectors.js';
import { SAMPLES_PER_STEP, timeSlice } from './time-slice.js';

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
  // It gives itself as its values, since an OpenMetrics registry renames a counter before it asks for them.
  const metric = { ...snapshot, get: (): Snapshot => metric };
  emptyRegistry.registerMetric(metric as unknown as Metric);
  return emptyRegistry.metrics();
}
