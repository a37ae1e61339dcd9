import { existsSync, readFileSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { refuse } from '../config.error.js';
import { isSameName } from '../spelling.js';
import { type Entry, type Environment, leaves } from './entry.js';
import { parseDocuments } from './yaml.js';

const LARGEST_FILE = 1024 * 1024;

/** The files that there are, and the documents of theirs that apply. Each is a layer, and later ones win. */
export function readFiles(file: string | URL | undefined, env: Environment): { files: string[]; documents: Entry[][] } {
  const profiles = (env.RESILIENCE_PROFILES?.trim() || env.NODE_ENV || 'default').split(/[\s,]+/);
  const named = file === undefined || !String(file).startsWith('file:') ? file?.toString() : fileURLToPath(file);
  const stems = named === undefined ? ['application', 'config/application'] : [named.replace(/\.\w+$/, '')];
  const base = named === undefined ? stems.flatMap(findYaml) : [named];
  const forProfiles = profiles.map((profile) => stems.flatMap((stem) => findYaml(`${stem}-${profile}`)));
  const documents = [base, ...forProfiles].flatMap((paths) => {
    const all = paths.flatMap((path) => parseDocuments(readText(path), path));
    const applies = all.map((document) => appliesUnder(profiles, document));
    return [...all.filter((_, at) => applies[at] === 'always'), ...all.filter((_, at) => applies[at] === true)];
  });
  return { files: [...base, ...forProfiles.flat()], documents };
}

function findYaml(stem: string): string[] {
  const found = [`${stem}.yaml`, `${stem}.yml`].filter((path) => existsSync(path));
  if (found.length > 1) refuse(found.join(' and '), 'are both there. Keep one.');
  return found;
}

function readText(path: string): string {
  if (!existsSync(path)) refuse(path || '""', `does not exist, seen from ${process.cwd()}.`);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > LARGEST_FILE) refuse(path, 'must be a regular file of at most 1 MB.');
  const text = new TextDecoder().decode(readFileSync(path));
  if (text.includes('\0')) refuse(path, 'is not UTF-8 text (UTF-16, perhaps). Save it as UTF-8.');
  return text.replaceAll(/\r\n?/g, '\n');
}

function appliesUnder(profiles: string[], document: Entry[]): boolean | 'always' {
  const spring = leaves(document.filter(({ key }) => /^spring/i.test(key)));
  // The second is Spring's older spelling. Were it not read, a production document would apply everywhere.
  const condition = spring.get('spring.config.activate.onprofile') ?? spring.get('spring.profiles');
  if (!condition) return 'always';
  const terms = (condition.children ?? [condition]).flatMap(({ text = '' }) => text.trim().split(/ ?[,|] ?/));
  if (!terms.every((term) => /^!?[^\s!&()$]+$/.test(term))) {
    refuse(condition.source, 'must name profiles, as in prod, "!dev" or "dev | test", with no & and no parentheses.');
  }
  return terms.some((term) => profiles.some((profile) => isSameName(profile, term)) !== term.startsWith('!'));
}
