import { text, wholeNumber } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';
import { orFalse } from './rules.js';

export const managementSection = section('A port of their own for the probes and the metrics.', {
  port: setting(orFalse(wholeNumber(0, 65_535)), "False serves them on the app's port; 0 takes any free one.", {
    default: false,
  }),
  host: setting(text, 'The address that it listens on. Unset: all of them.'),
});
