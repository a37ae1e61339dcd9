import type { Metric, Registry } from 'prom-client';
import { type Aggregator, Family, type Labels, type Sample, type Source, withLabels } from './internals/family.js';

export type { Labels };

/** `counts[i]` is how many values fit the bucket `i` first. The last count is of those that fit none. */
interface Distribution {
  readonly counts: ArrayLike<number>;
  readonly sum: number;
}

type Reading<Value> = readonly [labels: Labels, value: Value];
/** Called at each scrape, so that the code that is measured keeps only plain counters. */
type Collect<Value = number> = () => Iterable<Reading<Value>> | Promise<Iterable<Reading<Value>>>;

/** Publishes one app's series, each with its `service` label. Without a registry, metrics are off. */
export class Metrics {
  private readonly published = new Map<Family, Source>();

  constructor(
    private readonly registry: Registry | undefined,
    private readonly service: string,
  ) {}

  gauge(name: string, help: string, labelNames: readonly string[], collect: Collect, aggregator?: Aggregator): void {
    this.publish(new Family(name, help, 'gauge', labelNames, aggregator), sourceOf(collect));
  }

  counter(name: string, help: string, labelNames: readonly string[], collect: Collect): void {
    this.publish(new Family(name, help, 'counter', labelNames), sourceOf(collect));
  }

  /** `buckets` are the upper bounds, without the last one, Infinity. */
  histogram(
    name: string,
    help: string,
    labelNames: readonly string[],
    buckets: readonly number[],
    collect: Collect<Distribution>,
  ): void {
    const source: Source = async () => histogramSamples(name, buckets, await collect());
    this.publish(new Family(name, help, 'histogram', labelNames), source);
  }

  private publish(family: Family, source: Source): void {
    if (!this.registry) return;
    const registered = registerOnce(this.registry, family);
    registered.sources.set(this.service, source);
    this.published.set(registered, source);
  }

  /** The registry may be the app's own, and outlive us. */
  onApplicationShutdown(): void {
    for (const [family, source] of this.published) {
      const isStillOurs = family.sources.get(this.service) === source;
      if (isStillOurs) family.sources.delete(this.service);
    }
  }
}

/** Another app, or an earlier boot of this one, may have put the family into the registry. */
function registerOnce(registry: Registry, family: Family): Family {
  const known: unknown = registry.getSingleMetric(family.name);
  if (known instanceof Family) return known;
  registry.registerMetric(family as unknown as Metric);
  return family;
}

function sourceOf(collect: Collect): Source {
  return async () => Array.from(await collect(), ([labels, value]) => ({ labels, value }));
}

function* histogramSamples(
  name: string,
  buckets: readonly number[],
  readings: Iterable<Reading<Distribution>>,
): Iterable<Sample> {
  const bounds = [...buckets, '+Inf'];
  for (const [labels, { counts, sum }] of readings) {
    let total = 0;
    for (const [bucket, le] of bounds.entries()) {
      total += counts[bucket]!;
      yield { metricName: `${name}_bucket`, labels: withLabels(labels, { le }), value: total };
    }
    yield { metricName: `${name}_sum`, labels, value: sum };
    yield { metricName: `${name}_count`, labels, value: total };
  }
}
