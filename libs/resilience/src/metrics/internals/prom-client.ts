import type { Registry } from 'prom-client';

export type Labels = Readonly<Record<string, string | number>>;

/**
 * How prom-client's `AggregatorRegistry` combines the values of a cluster's workers. Only an amount that each worker
 * has of its own may be summed. A state or a flag takes the worst worker's (`max` or `min`), a ratio the `average`,
 * and what every worker reads from one store its `max`.
 */
export type Aggregator = 'sum' | 'max' | 'min' | 'average';

/** `metricName` is for the parts of a histogram. */
export type Sample = { labels: Labels; value: number; metricName?: string };

/** One metric with its values, as prom-client's `get()` gives it. */
export type Snapshot = { name: string; help: string; type: string; aggregator: Aggregator; values?: Sample[] };

/**
 * A metric that prom-client reads at scrape time. It has the shape of prom-client's own, whose histogram cannot be
 * given its counts: it wants a call for each value, which costs as much as a guarded call.
 */
export class Family {
  /** By service, since two apps may publish into one registry. */
  readonly sources = new Map<string, () => Promise<Sample[]>>();

  constructor(
    readonly name: string,
    readonly help: string,
    readonly type: 'counter' | 'gauge' | 'histogram',
    readonly labelNames: readonly string[],
    readonly aggregator: Aggregator = 'sum',
  ) {}

  async get(): Promise<Snapshot> {
    const { name, help, type, aggregator, sources } = this;
    const samples = await Promise.all(Array.from(sources.values(), (source) => source()));
    return { name, help, type, aggregator, values: samples.flat() };
  }

  /** prom-client's `resetMetrics` calls this. The counts are the policies' own, and stay. */
  reset(): void {}
}

/** Has a registry write values that have been collected, with its default labels and none of its own metrics. */
export function textOf(snapshot: Snapshot, registry: Registry, contentType: string): Promise<string> {
  // It gives itself as its values, since an OpenMetrics registry renames a counter before it asks for them.
  const metric = { ...snapshot, get: (): Snapshot => metric };
  const overrides = { getMetricsAsArray: { value: () => [metric] }, contentType: { value: contentType } };
  const view: Registry = Object.create(registry, overrides);
  return view.metrics();
}
