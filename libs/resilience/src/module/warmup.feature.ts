import type { Feature } from './feature.js';

export function warmupFeature(): Feature {
  return {};
}
