import type { Feature } from './feature.js';

export function httpFeature(): Feature {
  return {};
}
