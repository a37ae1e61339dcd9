import { flag, type Rule } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';
import { routePath } from './rules.js';

const prefix = { ...routePath, expected: 'a path that begins with / and has no wildcard or parameter' };

const paths: Rule<string[]> = {
  expected: 'a list of paths',
  read(value) {
    if (!Array.isArray(value)) return undefined;
    const entries = value.map((entry) => prefix.read(entry));
    return entries.every((entry) => entry !== undefined) ? entries : undefined;
  },
};

const noPaths = { each: prefix, default: [] };

export const loadSheddingSection = section('Answers 503 to the requests that the service has no time for.', {
  enabled: setting(flag, 'Turns load shedding on.', { default: false }),
  exempt: setting(paths, 'Path prefixes that are always served, as the health and metrics routes are.', noPaths),
  lowPriority: setting(paths, 'Path prefixes that are refused first.', noPaths),
});
