import type { Metric, Registry } from 'prom-client';
import { type Aggregator, Family, type Labels, type Source } from './family.js';
import { Histogram } from './histogram.js';

export type { Histogram };

type Reading = readonly [labels: Labels, value: number];
type Collect = () => Iterable<Reading> | Promise<Iterable<Reading>>;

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

  /** For values that come seldom; a hot path keeps its own counts and uses {@link publish}. */
  histogram(name: string, help: string, labelNames: readonly string[], buckets: readonly number[]): Histogram {
    const histogram = new Histogram(name, labelNames, buckets);
    this.publish(new Family(name, help, 'histogram', labelNames), () => histogram.samples());
    return histogram;
  }

  publish(family: Family, source: Source): void {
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
