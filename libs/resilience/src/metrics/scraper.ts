import { setImmediate as nextTurn } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import type { Registry } from 'prom-client';
import { publicReason } from '../config/public-reason.js';
import { formatDuration } from '../core/time/duration.js';
import type { OpenResponse } from '../management/open-routes.js';
import { waitAtMost } from '../stores/timeouts.js';
import { type Family, type Snapshot, textOf } from './internals/prom-client.js';
import type { Metrics } from './metrics.js';

const FAILING = 'resilience_metrics_collectors_failing';
const OPEN_METRICS_END = '# EOF\n';
const HELP_AND_TYPE = /^(?:#.*\n)+/;
const SAMPLES_PER_STEP = 250;
const SLICE_MS = 4;

type Collector = { name: string; metric: Pick<Family, 'get'>; registry: Registry };

/**
 * Answers a scrape. A registry's own `metrics()` fails or hangs with any one of its collectors, and blocks the event
 * loop for as long as it writes. So this asks each collector by itself, and has a few samples written at a time.
 */
export class Scraper {
  private readonly logger = new Logger('Resilience');
  private readonly failing = new Set<string>();
  private sliceEndsAt = 0;

  constructor(
    /** Of two that have a name, the later one wins. */
    private readonly registries: Registry[],
    metrics: Metrics,
    private readonly timeout: number,
  ) {
    const help = 'Metrics that the last scrape left out, since their collector failed or hung.';
    metrics.gauge(FAILING, help, [], () => [[{}, this.failing.size]], 'max');
  }

  async scrape(): Promise<OpenResponse> {
    const openMetrics = this.registries.find(({ contentType }) => contentType.includes('openmetrics'));
    const { contentType } = openMetrics ?? this.registries[0]!;
    const collectors = collectorsOf(this.registries, openMetrics !== undefined);
    for (const name of this.failing) if (!collectors.has(name)) this.failing.delete(name);

    // The count of failures comes last, so that it speaks of this scrape.
    const others = [...collectors.values()].filter(({ name }) => name !== FAILING);
    const failureCount = [...collectors.values()].filter(({ name }) => name === FAILING);
    const text = (await this.write(others, contentType)) + (await this.write(failureCount, contentType));
    return { status: 200, contentType, body: openMetrics ? text + OPEN_METRICS_END : text };
  }

  private async write(collectors: Collector[], contentType: string): Promise<string> {
    const collecting = new Map<Collector, Promise<Snapshot | undefined>>();
    for (const collector of collectors) {
      await this.yieldIfDue();
      collecting.set(collector, this.collect(collector));
    }

    let text = '';
    for (const [{ name, registry }, pending] of collecting) {
      const snapshot = await pending;
      if (!snapshot) continue;
      const { values = [] } = snapshot;
      // A metric with no values still takes one step, for its help and type.
      for (let start = 0; start === 0 || start < values.length; start += SAMPLES_PER_STEP) {
        await this.yieldIfDue();
        const step = { ...snapshot, name, values: values.slice(start, start + SAMPLES_PER_STEP) };
        const lines = (await textOf(step, registry, contentType)).replace(/^# EOF\n/m, '');
        text += start === 0 ? lines : lines.replace(HELP_AND_TYPE, '');
      }
    }
    return text;
  }

  /** Logs a change, rather than each scrape. */
  private async collect({ name, metric }: Collector): Promise<Snapshot | undefined> {
    try {
      const snapshot = await waitAtMost(metric.get(), this.timeout);
      if (!snapshot) throw new Error(`No answer within ${formatDuration(this.timeout)}`);
      if (this.failing.delete(name)) this.logger.log(`The metric ${name} is back.`);
      return snapshot;
    } catch (error) {
      if (!this.failing.has(name)) {
        this.logger.warn(`The metric ${name} is left out of scrapes, as its collector fails: ${publicReason(error)}`);
      }
      this.failing.add(name);
      return undefined;
    }
  }

  private async yieldIfDue(): Promise<void> {
    if (performance.now() < this.sliceEndsAt) return;
    await nextTurn();
    this.sliceEndsAt = performance.now() + SLICE_MS;
  }
}

function collectorsOf(registries: Registry[], inOpenMetrics: boolean): Map<string, Collector> {
  const byName = new Map<string, Collector>();
  for (const registry of registries) {
    for (const metric of registry.getMetricsAsArray() as unknown as Family[]) {
      // In OpenMetrics a counter's series end in `_total`, which a registry takes off the name at its first scrape.
      const lacksTotal = inOpenMetrics && metric.type === 'counter' && !metric.name.endsWith('_total');
      const name = lacksTotal ? `${metric.name}_total` : metric.name;
      byName.set(name, { name, metric, registry });
    }
  }
  return byName;
}
