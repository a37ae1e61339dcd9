import { refuse } from '../config.error.js';
import { Resolver } from '../resolver.js';
import { isSameName, plainName } from '../spelling.js';
import { type Entry, type Environment, leaves } from './entry.js';

const NAME = /^[^\s!&()$@]+$/;
const ON_PROFILE = 'spring.config.activate.onprofile';

/**
 * The active profiles, of which later ones win. `documents` are those of the base files, and `hasFile` tells whether
 * a profile has a file of its own.
 */
export function activeProfiles(env: Environment, documents: Entry[][], hasFile: (name: string) => boolean): string[] {
  const forAll = documents.filter((document) => !conditionOf(document));
  const keys = springKeys(forAll.flat());
  const resolver = new Resolver(env, forAll);
  const namesAt = (key: string): string[] => namesIn(keys.get(`spring.profiles.${key}`), resolver);

  function chosenProfiles(): string[] {
    const ofVariable = splitNames(env.RESILIENCE_PROFILES?.trim() || env.SPRING_PROFILES_ACTIVE);
    if (ofVariable.length > 0) return ofVariable;
    const choices = [namesAt('active'), splitNames(env.NODE_ENV), namesAt('default')];
    return choices.find((names) => names.length > 0) ?? ['default'];
  }

  // A set's loop also visits what is added to it, so a group may hold a group.
  const withGroups = (profile: string): string[] => {
    const members = new Set([profile]);
    for (const member of members) namesAt(`group.${plainName(member)}`).forEach((name) => members.add(name));
    return [...members];
  };
  const profiles = [...new Set([...namesAt('include'), ...chosenProfiles()].flatMap(withGroups))];

  // A `spring.profiles.active: dev` that was left in the file must not take the production settings away.
  const active = keys.get('spring.profiles.active');
  const isChosenByFile = active && !env.RESILIENCE_PROFILES?.trim() && !env.SPRING_PROFILES_ACTIVE?.trim();
  const passedOver = splitNames(env.NODE_ENV).find((name) => !isAmong(profiles, name));
  if (isChosenByFile && passedOver && knowsProfile(passedOver, documents, hasFile)) {
    const conflict = `activates ${profiles.join(', ')}, but NODE_ENV names the profile ${passedOver}`;
    refuse(active.source, `spring.profiles.active ${conflict}. Remove the key, or choose with RESILIENCE_PROFILES.`);
  }
  return profiles;
}

/** The documents that apply under these profiles. Those that name a profile come last, so that they win. */
export function documentsUnder(profiles: string[], documents: Entry[][]): Entry[][] {
  const forAll: Entry[][] = [];
  const forProfiles: Entry[][] = [];
  for (const document of documents) {
    const condition = conditionOf(document);
    if (!condition) {
      forAll.push(document);
      continue;
    }
    refuseActivation(document);
    if (termsOf(condition).some((term) => isMet(term, profiles))) forProfiles.push(document);
  }
  return [...forAll, ...forProfiles];
}

/** Whether the files say anything about a profile. */
export function knowsProfile(name: string, documents: Entry[][], hasFile: (name: string) => boolean): boolean {
  const isGroup = springKeys(documents.flat()).has(`spring.profiles.group.${plainName(name)}`);
  return isGroup || hasFile(name) || isAmong(profilesNamedIn(documents), name);
}

/** The profiles that the documents' conditions speak of. */
function profilesNamedIn(documents: Entry[][]): string[] {
  const conditions = documents.flatMap((document) => conditionOf(document) ?? []);
  return conditions.flatMap(termsOf).map(withoutNot);
}

/** For a document that is read because of a profile. By then the profiles have been chosen. */
export function refuseActivation(document: Entry[]): void {
  for (const [key, { source }] of springKeys(document)) {
    if (key.startsWith('spring.profiles.')) refuse(source, `${key} cannot be set under a profile. Move it to the top.`);
  }
}

function isAmong(profiles: string[], name: string): boolean {
  return profiles.some((profile) => isSameName(profile, name));
}

/** By plain path. */
export function springKeys(entries: Entry[]): Map<string, Entry> {
  return leaves(entries.filter(({ key }) => /^spring/i.test(key)));
}

/** A condition that was passed over would make a production document apply everywhere. */
function conditionOf(document: Entry[]): Entry | undefined {
  const keys = springKeys(document);
  for (const [path, { key, source }] of keys) {
    const isUnknown = path.startsWith('spring.config.activate') && path !== ON_PROFILE;
    if (isUnknown) refuse(source, `${key} is not read. Only on-profile can be a document's condition.`);
  }
  // The second is Spring's older spelling.
  return keys.get(ON_PROFILE) ?? keys.get('spring.profiles');
}

/** A term is a profile's name, with a `!` before it for "not". A condition is met when any of its terms is. */
function termsOf(condition: Entry): string[] {
  const items = condition.children ?? [condition];
  const terms = items.flatMap(({ text = '' }) => text.trim().split(/ ?[,|] ?/));
  if (!terms.every((term) => NAME.test(withoutNot(term)))) {
    refuse(condition.source, 'must name profiles, as in prod, "!dev" or "dev | test", with no & and no parentheses.');
  }
  return terms;
}

function withoutNot(term: string): string {
  return term.replace(/^!/, '');
}

function isMet(term: string, profiles: string[]): boolean {
  return isAmong(profiles, term) !== term.startsWith('!');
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
