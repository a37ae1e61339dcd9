import { SAMPLES_PER_STEP, timeSlice } from '../time-slice.js';

export type Labels = Readonly<Record<string, string | number>>;

export interface Sample {
  readonly labels: Labels;
  readonly value: number;
  /** For the parts of a histogram. */
  readonly metricName?: string | undefined;
}

export type Source = () => Iterable<Sample> | Promise<Iterable<Sample>>;

type MetricType = 'counter' | 'gauge' | 'histogram';

/**
 * How prom-client's `AggregatorRegistry` combines the values of a cluster's workers. Only an amount that each worker
 * has of its own may be summed. A state or a flag takes the worst worker's (`max` or `min`), a ratio the `average`,
 * and what every worker reads from one store its `max`.
 */
export type Aggregator = 'sum' | 'max' | 'min' | 'average';

/** What prom-client expects of a metric's `get()`. */
interface Collected {
  name: string;
  help: string;
  type: MetricType;
  aggregator: Aggregator;
  values: Sample[];
}

/**
 * A metric that prom-client reads at scrape time. It has the shape of prom-client's own, whose histogram cannot be
 * given its counts: it wants a call for each value, which costs as much as a guarded call.
 */
export class Family {
  /** By service, since two apps may publish into one registry. */
  readonly sources = new Map<string, Source>();

  constructor(
    readonly name: string,
    readonly help: string,
    readonly type: MetricType,
    readonly labelNames: readonly string[],
    readonly aggregator: Aggregator = 'sum',
  ) {}

  async get(): Promise<Collected> {
    const values: Sample[] = [];
    for (const [service, source] of this.sources) {
      while (timeSlice.isSpent) await timeSlice.next();
      for (const { metricName, labels, value } of await source()) {
        values.push({ metricName, labels: withLabels(labels, { service }), value });
        if (values.length % SAMPLES_PER_STEP !== 0) continue;
        while (timeSlice.isSpent) await timeSlice.next();
      }
    }
    const { name, help, type, aggregator } = this;
    return { name, help, type, aggregator, values };
  }

  /** prom-client's `resetMetrics` calls this. The counts are the policies' own, and stay. */
  reset(): void {}
}

/** `{ ...labels, key }` is slow in V8, and a scrape does this for every series. */
export function withLabels(labels: Labels, more: Labels): Labels {
  return Object.assign({}, labels, more);
}
