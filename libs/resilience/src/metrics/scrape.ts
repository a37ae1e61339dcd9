import type { Registry } from 'prom-client';
import type { OpenResponse } from '../nest/open-routes.js';

/** Our registry, after those families of prom-client's default one that ours does not have. */
export async function scrape(own: Registry, shared: Registry): Promise<OpenResponse> {
  const others = shared.getMetricsAsArray().filter(({ name }) => !own.getSingleMetric(name));
  const families = await Promise.all([
    ...others.map(({ name }) => shared.getSingleMetricAsString(name)),
    own.metrics(),
  ]);
  return { status: 200, contentType: own.contentType, body: families.join('\n') };
}
