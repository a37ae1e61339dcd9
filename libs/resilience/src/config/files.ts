import { existsSync, readFileSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { refuse, ResilienceConfigError } from './config.error.js';
import type { Entry, Environment } from './entry.js';
import { activeProfiles, type Document, documentsUnder, knowsProfile, readDocument } from './profiles.js';
import { YamlReader } from './yaml.js';

const LARGEST_FILE = 1024 * 1024;
/** A stem is a file's path without its extension. */
const USUAL_STEMS = ['application', 'config/application'];

/** Completes a sentence that begins with the file's path. */
export const PROPERTIES_NOT_READ =
  'is a .properties file, and only YAML is read. Save it as application.yaml, with ": " for the = after each key. ' +
  'The dotted keys can stay.';

export interface ConfigFiles {
  readonly files: string[];
  /** Those of them that hold no key. */
  readonly emptyFiles: string[];
  /** Every path that would be read, were there a file. */
  readonly possibleFiles: string[];
  /** The `.properties` files beside them that hold settings of ours. */
  readonly unreadFiles: string[];
  /** The active profiles of which the files say nothing. */
  readonly unknownProfiles: string[];
}

/** `documents` are those that apply under the active profiles. Each is a layer, and later ones win. */
export function readFiles(file: string | URL | undefined, env: Environment): ConfigFiles & { documents: Entry[][] } {
  const named = String(file).startsWith('file:') ? fileURLToPath(file!) : file?.toString();
  const stems = named === undefined ? USUAL_STEMS : [named.replace(/\.\w+$/, '')];
  const stemsOf = (profile: string): string[] => stems.map((stem) => `${stem}-${profile}`);
  const hasFile = (profile: string): boolean => stemsOf(profile).flatMap(findYaml).length > 0;

  const files: string[] = [];
  const emptyFiles: string[] = [];
  const read = (path: string, isOfProfile: boolean): Document[] => {
    const documents = parseFile(path);
    files.push(path);
    if (documents.flat().length === 0) emptyFiles.push(path);
    return documents.map((entries) => readDocument(entries, isOfProfile));
  };

  const basePaths = named === undefined ? stems.flatMap(findYaml) : [named];
  const base = basePaths.flatMap((path) => read(path, false));
  const profiles = activeProfiles(env, base, hasFile);
  const pathsOfEachProfile = profiles.map((profile) => stemsOf(profile).flatMap(findYaml));
  const groups = [base, ...pathsOfEachProfile.map((paths) => paths.flatMap((path) => read(path, true)))];

  const profileStems = profiles.flatMap(stemsOf);
  const possibleBaseFiles = named === undefined ? stems.flatMap(yamlPaths) : [named];
  const propertiesPaths = [...stems, ...profileStems].map((stem) => `${stem}.properties`);
  return {
    files,
    emptyFiles,
    possibleFiles: [...possibleBaseFiles, ...profileStems.flatMap(yamlPaths)],
    unreadFiles: propertiesPaths.filter((path) => path !== named && holdsOurSettings(path)),
    unknownProfiles: profiles.filter((profile) => !knowsProfile(profile, groups.flat(), hasFile)),
    documents: groups.flatMap((group) => documentsUnder(profiles, group)),
  };
}

function yamlPaths(stem: string): string[] {
  return [`${stem}.yaml`, `${stem}.yml`];
}

function findYaml(stem: string): string[] {
  const found = yamlPaths(stem).filter((path) => existsSync(path));
  if (found.length > 1) refuse(found.join(' and '), 'are both there. Keep one.');
  return found;
}

function parseFile(path: string): Entry[][] {
  const text = readText(path);
  try {
    return new YamlReader(text, path).read();
  } catch (error) {
    // Advice on its YAML would mislead.
    if (error instanceof ResilienceConfigError && path.endsWith('.properties')) refuse(path, PROPERTIES_NOT_READ);
    throw error;
  }
}

function readText(path: string): string {
  if (!existsSync(path)) refuse(path || '""', `does not exist, seen from ${process.cwd()}.`);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > LARGEST_FILE) refuse(path, 'must be a regular file of at most 1 MB.');

  const text = new TextDecoder().decode(readFileSync(path));
  if (text.includes('\0')) refuse(path, 'is not UTF-8 text (UTF-16, perhaps). Save it as UTF-8.');
  return text.replaceAll(/\r\n?/g, '\n');
}

function holdsOurSettings(propertiesPath: string): boolean {
  if (!existsSync(propertiesPath)) return false;
  try {
    return /^[ \t]*resilience/m.test(readText(propertiesPath));
  } catch {
    // It is not our file, so it must not stop the start.
    return false;
  }
}
