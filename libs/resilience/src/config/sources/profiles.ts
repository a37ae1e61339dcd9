import { refuse } from '../config.error.js';
import { isSameName } from '../spelling.js';
import { type Entry, type Environment, leaves } from './entry.js';

const CONDITION = 'spring.config.activate.onprofile';
// Were Spring's older spelling not read, a production document would apply everywhere.
const OLDER_CONDITION = 'spring.profiles';

export function activeProfiles(env: Environment): string[] {
  const names = (env.RESILIENCE_PROFILES?.trim() || env.NODE_ENV || '').split(/[\s,]+/).filter(Boolean);
  return names.length > 0 ? [...new Set(names)] : ['default'];
}

/** Whether a document applies under some profiles; undefined when it always does. */
export function profileCondition(document: Entry[]): ((active: readonly string[]) => boolean) | undefined {
  const spring = leaves(document.filter(({ key }) => /^spring/i.test(key)));
  // An empty `spring.profiles` is an empty section, not a condition.
  const [, entry] =
    spring.find(([path, { value }]) => path === CONDITION || (path === OLDER_CONDITION && value !== null)) ??
    [];
  if (!entry) return undefined;
  const alternatives = (entry.children ?? [entry])
    .flatMap(({ typed, value }) => (typed ?? (typeof value === 'string' ? value : '')).split(/[,|]/))
    .map((alternative) => alternative.split('&').map((term) => term.trim()));
  if (!alternatives.flat().every((term) => /^!?[\p{L}\p{N}_.+@-]+$/u.test(term))) {
    refuse(
      entry.source,
      'must name profiles, as in prod, "!dev", "prod & eu" or "dev | test", with no parentheses.',
    );
  }
  return (active) =>
    alternatives.some((terms) =>
      terms.every((term) => active.some((name) => isSameName(name, term)) !== term.startsWith('!')),
    );
}
