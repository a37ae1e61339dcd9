import type { Feature } from './feature.js';

export function jobsFeature(): Feature {
  return {};
}
