import { duration } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';

export const shutdownSection = section('What happens between the signal to stop and the exit.', {
  delay: setting(duration, 'How long traffic is still served after readiness fails; 5s suits Kubernetes.', {
    default: '0s',
  }),
  grace: setting(duration, 'How long running calls and jobs then get to finish.', { default: '20s' }),
});
