import type { ResilienceSettings } from '../resilience.schema.js';
import type { Origin } from '../settings-reader.js';
import type { Entry } from '../sources/entry.js';

const BREAKERS = 'resilience.circuit-breaker';

/** A section that Spring would read, and we do not. */
export function resilience4jSectionWarnings(documents: Entry[][]): string[] {
  const section = documents.flat().find(({ key }) => /^resilience4j(\.|$)/i.test(key));
  return section ? [`${section.source} resilience4j is not read. Move its settings under resilience.`] : [];
}

/** Resilience4j's window counts calls by default, and ours seconds. With thin traffic, a short one never fills. */
export function windowTypeWarnings({ circuitBreaker }: ResilienceSettings, origins: Map<string, Origin>): string[] {
  if (!circuitBreaker.enabled || circuitBreaker.slidingWindowType !== undefined) return [];

  const paths = [BREAKERS];
  for (const [name, { slidingWindowType }] of Object.entries(circuitBreaker.instances)) {
    if (slidingWindowType === undefined) paths.push(`${BREAKERS}.instances.${name}`);
  }
  return paths.flatMap((path) => {
    const sizePath = `${path}.sliding-window-size`;
    const origin = origins.get(sizePath);
    return origin ? [describeUntypedSize(sizePath, origin)] : [];
  });
}

function describeUntypedSize(path: string, { source, value }: Origin): string {
  const size = String(value);
  return (
    `${source} ${path} has no sliding-window-type, so it means ${size} seconds unless a decorator gives one. ` +
    `In Resilience4j it would mean ${size} calls. Set sliding-window-type to COUNT_BASED or TIME_BASED.`
  );
}
