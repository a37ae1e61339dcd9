import { refuse } from '../config/config.error.js';
import { loadConfig } from '../config/load-config.js';
import type { Environment } from '../config/entry.js';
import { KEYS_TABLE, type KeysLocation, keysLocationOf, keysTableScript } from '../idempotency/keys-table.js';
import { errorAsText } from '../jobs/storable.js';
import { PACKAGES } from '../jobs/stores/store-driver.js';
import { checkPackages } from '../packages/optional-packages.js';
import { SessionPool } from '../stores/postgres/session-pool.js';
import { storeKindOf } from '../stores/store-url.js';

interface Store {
  readonly url: string;
  readonly schema: string;
}

const COMMAND = 'nestjs-resilience-starter migrate';

const NOTHING_TO_DO = {
  redis: 'Nothing to migrate: Redis has no schema.',
  embedded: 'Nothing to migrate: the embedded store prepares itself when the app starts.',
};

/** Creates or upgrades the schema of the job store, and the table of idempotency keys. */
export async function migrate(file: string | undefined, env: Environment): Promise<string> {
  const { jobs, keys } = storesIn(file, env);
  const lines = jobs ? [await migrateJobs(jobs)] : [];
  if (keys) await createKeysTable(keys);
  if (keys && !keys.isJobsSchema) lines.push(`The table ${keys.schema}.${KEYS_TABLE} is up to date.`);
  return lines.join('\n') || NOTHING_TO_DO.redis;
}

async function migrateJobs({ url, schema }: Store): Promise<string> {
  const kind = storeKindOf(url);
  if (kind !== 'postgres') return NOTHING_TO_DO[kind];

  checkPackages(COMMAND, PACKAGES.postgres);
  const { migrateSchema } = await import('../jobs/stores/postgres/schema.js');
  const { from, to } = await migrateSchema({ url, schema }).catch((cause: unknown) => {
    throw new Error(`The schema ${schema} was not migrated. ${errorAsText(cause)}`, { cause });
  });
  const result = from === to ? 'is up to date, at' : `was migrated from version ${from} to`;
  return `The schema ${schema} ${result} version ${to}.`;
}

async function createKeysTable({ url, schema }: Store): Promise<void> {
  checkPackages(COMMAND, ['pg']);
  const pool = new SessionPool({ url, schema });
  try {
    await pool.query(keysTableScript(schema));
  } catch (cause) {
    throw new Error(`The table ${schema}.${KEYS_TABLE} was not created. ${errorAsText(cause)}`, { cause });
  } finally {
    pool.close();
  }
}

/** Prints what `migrate` would run. It connects to nothing, so the jobs' URL may name any store. */
export async function printMigration(file: string | undefined, env: Environment): Promise<string> {
  const { jobs, keys } = storesIn(file, env);
  const ofKeys = keys ? keysTableScript(keys.schema) : '';
  if (!jobs) return ofKeys;

  checkPackages(COMMAND, ['bullmq']);
  const { migrationScript } = await import('../jobs/bullmq/internals/migration-script.js');
  return `${await migrationScript(jobs.schema)}\n${ofKeys}`;
}

/** The command cannot see whether a route is `@Idempotent`, so the keys get their table wherever it would be. */
function storesIn(file: string | undefined, env: Environment): { jobs?: Store; keys?: Store & KeysLocation } {
  const { settings } = loadConfig({ file, env });
  const { jobs } = settings;
  const { url, ...table } = keysLocationOf(settings);
  if (url === undefined) {
    return refuse('resilience.jobs.url', 'is not set. Name the config file, or set RESILIENCE_JOBS_URL.');
  }
  return {
    jobs: jobs?.url === undefined ? undefined : { url: jobs.url, schema: jobs.schema },
    keys: storeKindOf(url) === 'postgres' ? { url, ...table } : undefined,
  };
}
