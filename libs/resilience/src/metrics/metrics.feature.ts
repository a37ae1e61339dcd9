import type { Registry } from 'prom-client';
import type { LoadedConfig } from '../config/load-config.js';
import type { Counts, Series } from '../core/engine/description.js';
import { DURATION_BUCKETS } from '../core/engine/pipeline.js';
import type { Policy } from '../core/engine/policy.js';
import type { Chaos } from '../core/policies/chaos/chaos.js';
import { DESCRIPTIONS } from '../core/policy-kinds.js';
import { OpenRoutes } from '../management/open-routes.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/feature.js';
import type { AppOptions } from '../nest/module-options.js';
import { checkPackages, requirePackage } from '../packages/optional-packages.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { type Labels, Metrics } from './metrics.js';
import { Scraper } from './scraper.js';

type Reading = [labels: Labels, value: number];

/** The app's `Metrics`, with the series that each policy describes, and their route. */
export function metricsFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, RESILIENCE_OPTIONS, PipelineCatalog, OpenRoutes];
  return { providers: [{ provide: Metrics, inject, useFactory: create }] };
}

function create(
  { settings }: LoadedConfig,
  options: AppOptions,
  catalog: PipelineCatalog,
  routes: OpenRoutes,
): Metrics {
  const { enabled, path, timeout } = settings.metrics;
  if (!enabled) return new Metrics(undefined, settings.serviceName);

  checkPackages('resilience.metrics', ['prom-client']);
  const promClient = requirePackage('prom-client');
  const registry = (options.registry as Registry | undefined) ?? new promClient.Registry();
  const metrics = new Metrics(registry, settings.serviceName);
  for (const { kind, series } of DESCRIPTIONS) {
    for (const one of series) publishSeries(metrics, one, () => catalog.policies.all(kind), catalog);
  }
  publishDurations(metrics, catalog);
  if (catalog.policies.app.chaos) publishChaos(metrics, catalog.policies.app.chaos);

  if (path !== false) {
    const scraper = new Scraper([promClient.register, registry], metrics, timeout);
    routes.get('metrics.path', path, () => scraper.scrape());
  }
  return metrics;
}

function publishSeries(metrics: Metrics, series: Series<Policy>, all: () => Policy[], catalog: PipelineCatalog): void {
  const name = `resilience_${series.name}`;
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  const publish = (labelNames: string[], read: () => Iterable<Reading>): void =>
    metrics[type](name, series.help, labelNames, read, series.aggregator);

  if ('value' in series) {
    publish(['name'], function* () {
      for (const policy of all()) {
        const value = series.value(policy);
        if (value !== undefined) yield [{ name: policy.name }, value];
      }
    });
  } else if ('byOutcome' in series) {
    publish(['name', 'outcome'], () => all().flatMap((one) => byOutcome({ name: one.name }, [series.byOutcome(one)])));
  } else {
    publish(['method', 'outcome'], function* () {
      const ofThisKind = new Set(all());
      for (const [method, pipelines] of catalog.byName) {
        const counts = pipelines.flatMap((pipeline) =>
          pipeline.policies.filter((one) => ofThisKind.has(one)).map((one) => series.byMethodAndOutcome(one, pipeline)),
        );
        yield* byOutcome({ method }, counts);
      }
    });
  }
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

function publishChaos(metrics: Metrics, chaos: Chaos): void {
  const active = (): Reading[] => [...chaos.counts.keys()].map((name) => [{ name }, chaos.ratesOf(name) ? 1 : 0]);
  const faults = (): Reading[] => [...chaos.counts].flatMap(([name, counts]) => byOutcome({ name }, [counts]));
  metrics.gauge('resilience_chaos_active', '1 while faults are being injected.', ['name'], active, 'max');
  metrics.counter('resilience_chaos_faults_total', 'Faults that were injected.', ['name', 'outcome'], faults);
}

/** One reading for each outcome, summed over `counts`. */
function byOutcome(labels: Labels, counts: Counts[]): Reading[] {
  const outcomes = Object.keys(counts[0] ?? {});
  return outcomes.map((outcome) => [{ ...labels, outcome }, sum(counts, (each) => each[outcome]!)]);
}

function sum<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}
