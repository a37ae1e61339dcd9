import type { Feature } from './feature.js';

export function healthFeature(): Feature {
  return {};
}
