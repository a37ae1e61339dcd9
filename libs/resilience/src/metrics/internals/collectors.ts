import type { Metric, Registry } from 'prom-client';

/** One metric with its values, as prom-client's `get()` gives it. */
export interface Snapshot {
  readonly name: string;
  readonly type: unknown;
  readonly values?: readonly unknown[];
}

/** One metric of a registry, which can be asked without the others. */
export interface Collector {
  readonly name: string;
  collect(): Promise<Snapshot>;
}

export function isOpenMetrics(registry: Registry): boolean {
  return registry.contentType.startsWith('application/openmetrics-text');
}

/** Each name once. Of two registries that have a name, the later one wins. */
export function collectorsOf(registries: Registry[]): Collector[] {
  const inOpenMetrics = registries.some(isOpenMetrics);
  const byName = new Map<string, Collector>();
  for (const registry of registries) {
    for (const metric of registry.getMetricsAsArray()) {
      const name = inOpenMetrics ? openMetricsName(metric) : metric.name;
      const collect = async (): Promise<Snapshot> => {
        const snapshot = await collectAlone(registry, metric);
        return { ...snapshot, name };
      };
      byName.set(name, { name, collect });
    }
  }
  return [...byName.values()];
}

/** In OpenMetrics a counter's series end in `_total`, which a registry takes off the name at its first scrape. */
function openMetricsName({ name, type }: Snapshot): string {
  return type === 'counter' && !name.endsWith('_total') ? `${name}_total` : name;
}

/** Asks through a view of the registry that holds no other metric, so that its default labels are added. */
async function collectAlone(registry: Registry, metric: object): Promise<Snapshot> {
  const view: Registry = Object.create(registry, { getMetricsAsArray: { value: () => [metric] } });
  const [snapshot] = await view.getMetricsAsJSON();
  return snapshot!;
}

/** A metric that gives what has already been collected, for a registry to write. */
export function asMetric(snapshot: Snapshot): Metric {
  // It gives itself as its values, since an OpenMetrics registry renames a counter before it asks for them.
  const metric = { ...snapshot, get: (): Snapshot => metric };
  return metric as unknown as Metric;
}
