import type { Counts, Series } from '../core/engine/description.js';
import { DURATION_BUCKETS } from '../core/engine/pipeline.js';
import type { Policy } from '../core/engine/policy.js';
import type { Chaos } from '../core/policies/chaos/chaos.js';
import { DESCRIPTIONS } from '../core/policy-kinds.js';
import type { AppPipeline, PipelineCatalog } from '../registry/pipeline-catalog.js';
import type { Labels, Metrics } from './metrics.js';

type Reading = [labels: Labels, value: number];

interface Reader {
  readonly labelNames: string[];
  readonly read: () => Reading[];
}

/** Publishes the series that each policy describes, and how long callers waited. */
export function publishPolicyMetrics(metrics: Metrics, catalog: PipelineCatalog): void {
  for (const { kind, series: allSeries } of DESCRIPTIONS) {
    for (const series of allSeries) {
      const name = `resilience_${series.name}`;
      const { labelNames, read } = readerOf(series, () => catalog.policies.all(kind), catalog);
      if (name.endsWith('_total')) metrics.counter(name, series.help, labelNames, read);
      else metrics.gauge(name, series.help, labelNames, read, series.aggregator);
    }
  }
  publishDurations(metrics, catalog);
  if (catalog.policies.app.chaos) publishChaos(metrics, catalog.policies.app.chaos);
}

function publishChaos(metrics: Metrics, chaos: Chaos): void {
  const active = (): Reading[] => [...chaos.counts.keys()].map((name) => [{ name }, chaos.ratesOf(name) ? 1 : 0]);
  metrics.gauge('resilience_chaos_active', '1 while faults are being injected.', ['name'], active, 'max');
  metrics.counter('resilience_chaos_faults_total', 'Faults that were injected.', ['name', 'outcome'], () =>
    [...chaos.counts].flatMap(([name, counts]) => outcomeReadings('name', name, [counts])),
  );
}

function readerOf(series: Series<Policy>, policies: () => Policy[], catalog: PipelineCatalog): Reader {
  if ('value' in series) {
    const readOne = (policy: Policy): Reading[] => {
      const value = series.value(policy);
      return value === undefined ? [] : [[{ name: policy.name }, value]];
    };
    return { labelNames: ['name'], read: () => policies().flatMap(readOne) };
  }

  if ('byOutcome' in series) {
    const readOne = (policy: Policy): Reading[] => outcomeReadings('name', policy.name, [series.byOutcome(policy)]);
    return { labelNames: ['name', 'outcome'], read: () => policies().flatMap(readOne) };
  }

  const read = (): Reading[] => {
    const ofThisKind = new Set(policies());
    const countsIn = (pipeline: AppPipeline): Counts[] =>
      pipeline.policies
        .filter((policy) => ofThisKind.has(policy))
        .map((policy) => series.byMethodAndOutcome(policy, pipeline));
    return [...catalog.byName].flatMap(([method, same]) => outcomeReadings('method', method, same.flatMap(countsIn)));
  };
  return { labelNames: ['method', 'outcome'], read };
}

/** One reading for each outcome, summed over `counts`. */
function outcomeReadings(label: string, labelValue: string, counts: Counts[]): Reading[] {
  const outcomes = Object.keys(counts[0] ?? {});
  return outcomes.map((outcome) => [{ [label]: labelValue, outcome }, sum(counts, (each) => each[outcome]!)]);
}

function publishDurations(metrics: Metrics, catalog: PipelineCatalog): void {
  const name = 'resilience_call_duration_seconds';
  const buckets = DURATION_BUCKETS.filter(Number.isFinite).map((ms) => ms / 1000);
  metrics.histogram(name, 'How long callers waited, in all.', ['name'], buckets, function* () {
    for (const [method, pipelines] of catalog.byName) {
      const counts = DURATION_BUCKETS.map((_, bucket) => sum(pipelines, ({ durations }) => durations.counts[bucket]!));
      const seconds = sum(pipelines, ({ durations }) => durations.total) / 1000;
      yield [{ name: method }, { counts, sum: seconds }];
    }
  });
}

function sum<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
