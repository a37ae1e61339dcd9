import { tidyPath } from '../nest/internals/app-routes.js';
import type { Priority } from './admission.js';

interface Paths {
  /** The library's own routes. Nothing below them is exempt. */
  readonly own: readonly string[];
  readonly exempt: readonly string[];
  readonly lowPriority: readonly string[];
}

const PATH_ENDS = '/?(?:\\?|$)';
const SEGMENT_ENDS = '(?:[/?]|$)';

/** Ranks a request by its URL alone, since no router has seen it yet. */
export function rankerFor({ own, exempt, lowPriority }: Paths): (url: string) => Priority | 'exempt' {
  const exemptUrls = anyOf([...patternsOf(own, PATH_ENDS), ...patternsOf(exempt, SEGMENT_ENDS)]);
  const lowUrls = anyOf(patternsOf(lowPriority, SEGMENT_ENDS));
  return (url) => {
    if (exemptUrls?.test(url)) return 'exempt';
    return lowUrls?.test(url) ? 'low' : 'normal';
  };
}

/** Of the characters that the config allows in a path, only the dot means something in a pattern. */
function patternsOf(paths: readonly string[], ending: string): string[] {
  return paths.map((path) => tidyPath(path).replace(/\/$/, '').replaceAll('.', '\\.') + ending);
}

/** Express ignores case, so `/REPORTS` must rank as `/reports` does. */
function anyOf(patterns: string[]): RegExp | undefined {
  return patterns.length > 0 ? new RegExp(`^(?:${patterns.join('|')})`, 'i') : undefined;
}
