import { refuse } from './config.error.js';
import { type Entry, type Environment, leaves } from './entry.js';
import { Resolver } from './placeholders.js';
import { isSameName, plainName } from './spelling.js';

const NAME = /^[^\s!&()$@]+$/;
const ON_PROFILE = 'spring.config.activate.onprofile';

export interface Document {
  readonly entries: Entry[];
  /** Its condition, which is met when any term is. A term is a profile's name, with a `!` before it for "not". */
  readonly terms: string[] | undefined;
}

export function readDocument(entries: Entry[], isInProfileFile: boolean): Document {
  const keys = springKeys(entries);
  // The second is Spring's older spelling.
  const condition = keys.get(ON_PROFILE) ?? keys.get('spring.profiles');
  for (const [path, { key, source }] of keys) {
    // A condition that was passed over would make a production document apply everywhere.
    const isUnknown = path.startsWith('spring.config.activate') && path !== ON_PROFILE;
    if (isUnknown) refuse(source, `${key} is not read. Only on-profile can be a document's condition.`);
    const comesTooLate = path.startsWith('spring.profiles.') && (condition || isInProfileFile);
    if (comesTooLate) refuse(source, `${path} cannot be set under a profile. Move it to the top.`);
  }
  return { entries, terms: condition && termsOf(condition) };
}

/** Of which later ones win. `documents` are the base files', and `hasFile` tells whether a profile has its own file. */
export function activeProfiles(env: Environment, documents: Document[], hasFile: (name: string) => boolean): string[] {
  const forAll = documents.flatMap(({ entries, terms }) => (terms ? [] : entries));
  const keys = springKeys(forAll);
  const resolver = new Resolver(env, forAll);
  const namesAt = (key: string): string[] => namesIn(keys.get(`spring.profiles.${key}`), resolver);

  const ofVariable = splitNames(env.RESILIENCE_PROFILES?.trim() || env.SPRING_PROFILES_ACTIVE);
  const ofNodeEnv = splitNames(env.NODE_ENV);
  const choices = ofVariable.length > 0 ? [ofVariable] : [namesAt('active'), ofNodeEnv, namesAt('default')];
  const chosen = choices.find((names) => names.length > 0) ?? ['default'];

  // A set's loop also visits what is added to it, so a group may hold a group.
  const withGroups = (profile: string): string[] => {
    const members = new Set([profile]);
    for (const member of members) namesAt(`group.${plainName(member)}`).forEach((name) => members.add(name));
    return [...members];
  };
  const profiles = [...new Set([...namesAt('include'), ...chosen].flatMap(withGroups))];

  // A `spring.profiles.active: dev` that was left in the file must not take the production settings away.
  const active = keys.get('spring.profiles.active');
  const isChosenByFile = active && !env.RESILIENCE_PROFILES?.trim() && !env.SPRING_PROFILES_ACTIVE?.trim();
  const passedOver = ofNodeEnv.find((name) => !isAmong(profiles, name));
  if (isChosenByFile && passedOver && knowsProfile(passedOver, documents, hasFile)) {
    const conflict = `activates ${profiles.join(', ')}, but NODE_ENV names the profile ${passedOver}`;
    refuse(active.source, `spring.profiles.active ${conflict}. Remove the key, or choose with RESILIENCE_PROFILES.`);
  }
  return profiles;
}

/** The documents that apply under these profiles. Those that name a profile come last, so that they win. */
export function documentsUnder(profiles: string[], documents: Document[]): Entry[][] {
  const isMet = (term: string): boolean => isAmong(profiles, term) !== term.startsWith('!');
  const forAll = documents.filter(({ terms }) => !terms);
  const forProfiles = documents.filter(({ terms }) => terms?.some(isMet));
  return [...forAll, ...forProfiles].map(({ entries }) => entries);
}

/** Whether the files say anything about a profile. */
export function knowsProfile(name: string, documents: Document[], hasFile: (name: string) => boolean): boolean {
  const group = `spring.profiles.group.${plainName(name)}`;
  const isNamed = documents.some(({ entries, terms = [] }) => isAmong(terms, name) || springKeys(entries).has(group));
  return isNamed || hasFile(name);
}

/** Punctuation does not count, and so neither does a term's `!`. */
function isAmong(profiles: string[], name: string): boolean {
  return profiles.some((profile) => isSameName(profile, name));
}

/** By plain path. */
export function springKeys(entries: Entry[]): Map<string, Entry> {
  return leaves(entries.filter(({ key }) => /^spring/i.test(key)));
}

function termsOf(condition: Entry): string[] {
  const items = condition.children ?? [condition];
  const terms = items.flatMap(({ text = '' }) => text.trim().split(/ ?[,|] ?/));
  if (!terms.every((term) => NAME.test(term.replace(/^!/, '')))) {
    refuse(condition.source, 'must name profiles, as in prod, "!dev" or "dev | test", with no & and no parentheses.');
  }
  return terms;
}

/** The names in a YAML list or in comma-separated text. */
function namesIn(entry: Entry | undefined, resolver: Resolver): string[] {
  if (!entry) return [];
  return (entry.children ?? [entry]).flatMap((item) => {
    const { text, error } = resolver.resolve(item);
    if (error) refuse(entry.source, `${entry.key} ${error.message}`);
    const names = splitNames(text);
    if (!names.every((name) => NAME.test(name))) refuse(entry.source, 'must name profiles, as in "prod, eu".');
    return names;
  });
}

export function splitNames(text = ''): string[] {
  return text.split(/[\s,]+/).filter(Boolean);
}
