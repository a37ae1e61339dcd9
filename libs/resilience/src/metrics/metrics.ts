import type { Metric, Registry } from 'prom-client';
import type { OpenResponse } from '../nest/open-routes.js';
import { type Aggregator, Family, histogramSamples, type Labels, type Source } from './family.js';

type Reading = readonly [labels: Labels, value: number];
type Collect = () => Iterable<Reading> | Promise<Iterable<Reading>>;

export interface Histogram {
  /** Makes the series exist before its first value. */
  zero(labels: Labels): void;
  observe(labels: Labels, value: number): void;
}

/** Publishes one app's series, each with its `service` label. Without a registry, metrics are off. */
export class Metrics {
  private readonly sources = new Map<Family, Source>();

  constructor(
    private readonly registry: Registry | undefined,
    private readonly service: string,
  ) {}

  gauge(name: string, help: string, labelNames: readonly string[], collect: Collect, aggregator?: Aggregator): void {
    this.publish(new Family(name, help, 'gauge', labelNames, aggregator), readings(collect));
  }

  counter(name: string, help: string, labelNames: readonly string[], collect: Collect): void {
    this.publish(new Family(name, help, 'counter', labelNames), readings(collect));
  }

  /** For values that come seldom; a hot path keeps its own counts and uses {@link publish}. */
  histogram(name: string, help: string, labelNames: readonly string[], buckets: readonly number[]): Histogram {
    const bounds = [...buckets, Infinity];
    const series = new Map<string, { labels: Labels; counts: number[]; sum: number }>();
    const zero = (labels: Labels): { counts: number[]; sum: number } => {
      const key = JSON.stringify(labelNames.map((label) => labels[label]));
      if (!series.has(key)) series.set(key, { labels, counts: bounds.map(() => 0), sum: 0 });
      return series.get(key)!;
    };
    this.publish(new Family(name, help, 'histogram', labelNames), function* () {
      for (const { labels, counts, sum } of series.values()) yield* histogramSamples(name, labels, bounds, counts, sum);
    });
    return {
      zero,
      observe(labels, value) {
        const own = zero(labels);
        own.counts[bounds.findIndex((bound) => value <= bound)]!++;
        own.sum += value;
      },
    };
  }

  publish(fresh: Family, source: Source): void {
    if (!this.registry) return;
    const known: unknown = this.registry.getSingleMetric(fresh.name);
    const family = known instanceof Family ? known : fresh;
    this.registry.registerMetric(family as unknown as Metric);
    family.sources.set(this.service, source);
    this.sources.set(family, source);
  }

  /** The registry may be the app's own, and outlive us. */
  onApplicationShutdown(): void {
    for (const [family, source] of this.sources) {
      if (family.sources.get(this.service) === source) family.sources.delete(this.service);
    }
  }
}

function readings(collect: Collect): Source {
  return async () => Array.from(await collect(), ([labels, value]) => ({ labels, value }));
}

/** Our registry, after those families of prom-client's default one that ours does not have. */
export async function scrape(own: Registry, shared: Registry): Promise<OpenResponse> {
  const others = shared.getMetricsAsArray().filter(({ name }) => !own.getSingleMetric(name));
  const families = await Promise.all([
    ...others.map(({ name }) => shared.getSingleMetricAsString(name)),
    own.metrics(),
  ]);
  return { status: 200, contentType: own.contentType, body: families.join('\n') };
}
