// PGlite takes seconds of CPU to create a database, and a moment to open a copy of one.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const MODULES = fileURLToPath(new URL('../../node_modules', import.meta.url));
const CREATE = `require('@electric-sql/pglite').PGlite.create(process.argv[1]).then((database) => database.close())`;

/** Puts an empty database, with no schema of ours, into the folder for `jobs.data-dir`. Gives the folder back. */
export function withEmptyDatabase(dataDir) {
  cpSync(emptyDatabase(), join(dataDir, 'pglite'), { recursive: true });
  return dataDir;
}

function emptyDatabase() {
  const { version } = JSON.parse(readFileSync(join(MODULES, '@electric-sql/pglite/package.json'), 'utf8'));
  const cache = join(MODULES, '.cache');
  const database = join(cache, `pglite-${version}`);
  if (existsSync(database)) return database;

  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${database}-`);
  execFileSync(process.execPath, ['--eval', CREATE, draft], { cwd: MODULES });
  try {
    renameSync(draft, database);
  } catch (error) {
    // Another test's process may have been quicker.
    if (!existsSync(database)) throw error;
    rmSync(draft, { recursive: true });
  }
  return database;
}
