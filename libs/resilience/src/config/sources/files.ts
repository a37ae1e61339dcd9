import { existsSync, readFileSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { refuse, ResilienceConfigError } from '../config.error.js';
import { PROPERTIES_NOT_READ } from '../hints/properties.js';
import type { Entry, Environment } from './entry.js';
import { activeProfiles, documentsUnder } from './profiles.js';
import { parseDocuments } from './yaml.js';

const LARGEST_FILE = 1024 * 1024;
/** A stem is a file's path without its extension. */
const USUAL_STEMS = ['application', 'config/application'];

interface ConfigFiles {
  readonly files: string[];
  /** Those of them that hold no key. */
  readonly emptyFiles: string[];
  /** Every path that would be read, were there a file. */
  readonly possibleFiles: string[];
  /** The `.properties` files beside them that hold settings of ours. */
  readonly unreadFiles: string[];
  /** Those that apply under the active profiles. Each is a layer, and later ones win. */
  readonly documents: Entry[][];
}

export function readFiles(file: string | URL | undefined, env: Environment): ConfigFiles {
  const profiles = activeProfiles(env);
  const namedPath = file === undefined ? undefined : pathOf(file);
  const stems = namedPath === undefined ? USUAL_STEMS : [namedPath.replace(/\.\w+$/, '')];
  const stemsOfEachProfile = profiles.map((profile) => stems.map((stem) => `${stem}-${profile}`));

  const baseFiles = namedPath === undefined ? stems.flatMap(findYaml) : [namedPath];
  const filesOfEachProfile = stemsOfEachProfile.map((profileStems) => profileStems.flatMap(findYaml));
  const groups = [baseFiles, ...filesOfEachProfile];
  const files = groups.flat();
  const contents = new Map(files.map((path) => [path, readDocuments(path)]));
  const documents = groups.flatMap((paths) =>
    documentsUnder(
      profiles,
      paths.flatMap((path) => contents.get(path)!),
    ),
  );
  const emptyFiles = files.filter((path) => contents.get(path)!.flat().length === 0);

  const possibleBaseFiles = namedPath === undefined ? stems.flatMap(yamlPaths) : [namedPath];
  const possibleFiles = [...possibleBaseFiles, ...stemsOfEachProfile.flat().flatMap(yamlPaths)];

  const propertiesPaths = [...stems, ...stemsOfEachProfile.flat()].map((stem) => `${stem}.properties`);
  const unreadFiles = propertiesPaths.filter((path) => path !== namedPath && holdsOurSettings(path));
  return { files, emptyFiles, possibleFiles, unreadFiles, documents };
}

function pathOf(file: string | URL): string {
  const text = String(file);
  return text.startsWith('file:') ? fileURLToPath(text) : text;
}

function yamlPaths(stem: string): string[] {
  return [`${stem}.yaml`, `${stem}.yml`];
}

function findYaml(stem: string): string[] {
  const found = yamlPaths(stem).filter((path) => existsSync(path));
  if (found.length > 1) refuse(found.join(' and '), 'are both there. Keep one.');
  return found;
}

function readDocuments(path: string): Entry[][] {
  const text = readText(path);
  try {
    return parseDocuments(text, path);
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
