import { existsSync, readFileSync, statSync } from 'node:fs';
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { refuse } from '../config.error.js';
import type { Entry } from './entry.js';
import { profileCondition } from './profiles.js';
import { parseDocuments } from './yaml-documents.js';

const LARGEST_FILE = 1024 * 1024;

/** The files that there are, and the documents of theirs that apply. Each is a layer, and later ones win. */
export function readFiles(
  file: string | URL | undefined,
  profiles: string[],
): { paths: string[]; documents: Entry[][] } {
  const named = file === undefined ? undefined : pathOf(file);
  const stems = named
    ? [named.slice(0, -extname(named).length || undefined)]
    : ['application', 'config/application'];
  const base = named ? [named] : stems.flatMap(findYaml);
  const forProfiles = profiles.flatMap((profile) => stems.flatMap((stem) => findYaml(`${stem}-${profile}`)));
  return {
    paths: [...base, ...forProfiles],
    documents: [base, ...forProfiles.map((path) => [path])].flatMap((paths) => documentsFor(profiles, paths)),
  };
}

function pathOf(file: string | URL): string {
  if (file === '') refuse('file', 'is empty. Name a YAML file, or leave it out.');
  if (typeof file === 'string' && !file.startsWith('file:')) return file;
  try {
    return fileURLToPath(file);
  } catch {
    return refuse('file', 'must be a path or a file: URL.');
  }
}

function findYaml(stem: string): string[] {
  const found = [`${stem}.yaml`, `${stem}.yml`].filter((path) => existsSync(path));
  if (found.length > 1) refuse(found.join(' and '), 'are both there. Keep one.');
  return found;
}

function documentsFor(profiles: readonly string[], paths: string[]): Entry[][] {
  const documents = paths.flatMap((path) => parseDocuments(readText(path), path));
  const conditions = documents.map(profileCondition);
  const forAll = documents.filter((_, index) => !conditions[index]);
  return forAll.concat(documents.filter((_, index) => conditions[index]?.(profiles)));
}

function readText(path: string): string {
  let text: string | undefined;
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= LARGEST_FILE) text = new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    refuse(
      path,
      code === 'ENOENT' ? `does not exist, seen from ${process.cwd()}.` : `cannot be read (${code}).`,
    );
  }
  if (text === undefined) refuse(path, 'must be a regular file of at most 1 MB.');
  if (text.includes('\0')) refuse(path, 'is not UTF-8 text (UTF-16, perhaps). Save it as UTF-8.');
  return text.replaceAll(/\r\n?/g, '\n');
}
