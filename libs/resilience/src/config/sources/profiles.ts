import { refuse } from '../config.error.js';
import { isSameName } from '../spelling.js';
import { type Entry, type Environment, leaves } from './entry.js';

/** A profile's name, with a `!` before it for "not". */
const TERM = /^!?[^\s!&()$]+$/;

export function activeProfiles(env: Environment): string[] {
  const names = env.RESILIENCE_PROFILES?.trim() || env.NODE_ENV || 'default';
  return names.split(/[\s,]+/);
}

/** The documents that apply under these profiles. Those that name a profile come last, so that they win. */
export function documentsUnder(profiles: string[], documents: Entry[][]): Entry[][] {
  const forAll: Entry[][] = [];
  const forProfiles: Entry[][] = [];
  for (const document of documents) {
    const condition = conditionOf(document);
    if (!condition) forAll.push(document);
    else if (termsOf(condition).some((term) => isMet(term, profiles))) forProfiles.push(document);
  }
  return [...forAll, ...forProfiles];
}

function conditionOf(document: Entry[]): Entry | undefined {
  const springKeys = leaves(document.filter(({ key }) => /^spring/i.test(key)));
  // The second is Spring's older spelling. Were it not read, a production document would apply everywhere.
  return springKeys.get('spring.config.activate.onprofile') ?? springKeys.get('spring.profiles');
}

/** A condition is met when any of its terms is. */
function termsOf(condition: Entry): string[] {
  const items = condition.children ?? [condition];
  const terms = items.flatMap(({ text = '' }) => text.trim().split(/ ?[,|] ?/));
  if (!terms.every((term) => TERM.test(term))) {
    refuse(condition.source, 'must name profiles, as in prod, "!dev" or "dev | test", with no & and no parentheses.');
  }
  return terms;
}

function isMet(term: string, profiles: string[]): boolean {
  const isActive = profiles.some((profile) => isSameName(profile, term));
  return term.startsWith('!') ? !isActive : isActive;
}
