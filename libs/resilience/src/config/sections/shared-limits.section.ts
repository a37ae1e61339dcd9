import { text, wholeNumber } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';
import { serverUrl } from './rules.js';

export const sharedLimitsSection = section('Where the rate limits that say `shared: true` are counted.', {
  url: setting(serverUrl, 'The store. Default: `jobs.url`.'),
  group: setting(text, 'Apps in one group share their limits of one name. Default: the service name.'),
  replicas: setting(wholeNumber(1), 'How many replicas to assume while the store has not yet been reached.', {
    default: 1,
  }),
});
