import { flag, positiveDuration } from '../../core/options/rules.js';
import { instances, section, setting } from '../schema.js';
import { urlWith } from './rules.js';

export const httpSection = section('The clients that `@InjectHttpClient` gives.', {
  enabled: setting(flag, 'False turns the HTTP clients off.', { default: true }),
  connectTimeout: setting(positiveDuration, 'How long a connection may take to open.', {
    default: '1s',
    fallback: 'spring.http.clients.connect-timeout',
  }),
  readTimeout: setting(positiveDuration, 'How long the server may stay silent.', {
    default: '2s',
    fallback: 'spring.http.clients.read-timeout',
  }),
  useEnvProxy: setting(flag, 'Follows the variables `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.', { default: false }),
  instances: instances(
    'Settings for one client, by its name.',
    section('The settings of the client with this name.', {
      baseUrl: setting(urlWith('an http:// or https:// URL', 'http', 'https'), 'Paths are joined to this.'),
      connectTimeout: setting(positiveDuration, "Replaces the section's `connect-timeout`."),
      readTimeout: setting(positiveDuration, "Replaces the section's `read-timeout`."),
      useEnvProxy: setting(flag, "Replaces the section's `use-env-proxy`."),
    }),
  ),
});
