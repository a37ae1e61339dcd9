import { flag, positiveDuration } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';
import { routePathOrFalse } from './rules.js';

export const metricsSection = section('Prometheus metrics.', {
  enabled: setting(flag, 'False turns the metrics off.', { default: true }),
  path: setting(routePathOrFalse, 'Where they are served; false mounts no route.', { default: '/metrics' }),
  timeout: setting(positiveDuration, 'A collector that takes longer is left out of the scrape.', { default: '5s' }),
});
