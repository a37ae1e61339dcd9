import { flag, positiveDuration } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';
import { routePathOrFalse } from './rules.js';

export const healthSection = section('The liveness and readiness routes.', {
  enabled: setting(flag, 'False turns the health checks off.', { default: true }),
  path: setting(routePathOrFalse, '`/live` and `/ready` mount under this; false mounts neither.', {
    default: '/health',
  }),
  timeout: setting(positiveDuration, 'A readiness check that takes longer counts as down.', { default: '1s' }),
});
