import type { Registry } from 'prom-client';
import { type Aggregator, Family, type Labels, type Sample } from './internals/prom-client.js';

export type { Labels };

/** `counts[i]` is how many values fit the bucket `i` first. The last count is of those that fit none. */
type Distribution = { counts: ArrayLike<number>; sum: number };

type Readings<Value> = Iterable<readonly [labels: Labels, value: Value]>;
/** Called at each scrape, so that the code that is measured keeps only plain counters. */
type Collect<Value = number> = () => Readings<Value> | Promise<Readings<Value>>;

/** Publishes one app's series, each with its `service` label. Without a registry, metrics are off. */
export class Metrics {
  private readonly published = new Map<Family, () => Promise<Sample[]>>();

  constructor(
    private readonly registry: Registry | undefined,
    private readonly service: string,
  ) {}

  gauge(name: string, help: string, labelNames: readonly string[], collect: Collect, aggregator?: Aggregator): void {
    this.publish(new Family(name, help, 'gauge', labelNames, aggregator), () => this.samplesOf(collect));
  }

  counter(name: string, help: string, labelNames: readonly string[], collect: Collect): void {
    this.publish(new Family(name, help, 'counter', labelNames), () => this.samplesOf(collect));
  }

  /** `buckets` are the upper bounds, without the last one, Infinity. */
  histogram(name: string, help: string, labelNames: string[], buckets: number[], collect: Collect<Distribution>): void {
    this.publish(new Family(name, help, 'histogram', labelNames), async () => {
      const samples: Sample[] = [];
      for (const [labels, { counts, sum }] of await collect()) {
        let count = 0;
        for (const [bucket, le] of [...buckets, '+Inf'].entries()) {
          count += counts[bucket]!;
          samples.push({ metricName: `${name}_bucket`, labels: this.withService(labels, { le }), value: count });
        }
        samples.push({ metricName: `${name}_sum`, labels: this.withService(labels), value: sum });
        samples.push({ metricName: `${name}_count`, labels: this.withService(labels), value: count });
      }
      return samples;
    });
  }

  /** The registry may be the app's own, and outlive us. */
  onApplicationShutdown(): void {
    for (const [{ sources }, source] of this.published) {
      if (sources.get(this.service) === source) sources.delete(this.service);
    }
  }

  private publish(fresh: Family, source: () => Promise<Sample[]>): void {
    if (!this.registry) return;
    // Another app, or an earlier boot of this one, may have put the family into the registry.
    const known: unknown = this.registry.getSingleMetric(fresh.name);
    const family = known instanceof Family ? known : fresh;
    if (family === fresh) this.registry.registerMetric(fresh as never);
    family.sources.set(this.service, source);
    this.published.set(family, source);
  }

  private async samplesOf(collect: Collect): Promise<Sample[]> {
    return Array.from(await collect(), ([labels, value]) => ({ labels: this.withService(labels), value }));
  }

  /** A spread is slow in V8, and a scrape does this for every series. */
  private withService(labels: Labels, more?: Labels): Labels {
    return Object.assign({}, labels, more, { service: this.service });
  }
}
