import { refuse } from '../config/config.error.js';
import { loadConfig } from '../config/load-config.js';
import type { Environment } from '../config/sources/entry.js';
import { describeError } from '../jobs/storable.js';
import { PACKAGES } from '../jobs/stores/packages.js';
import { checkPackages } from '../packages/optional-packages.js';
import { storeKindOf } from '../stores/store-url.js';

const COMMAND = 'nestjs-resilience-starter migrate';

const NOTHING_TO_DO = {
  redis: 'Nothing to migrate: Redis has no schema.',
  embedded: 'Nothing to migrate: the embedded store prepares itself when the app starts.',
};

/** Creates or upgrades the schema of the job store. */
export async function migrate(file: string | undefined, env: Environment): Promise<string> {
  const { url, schema } = jobsSettings(file, env);
  const kind = storeKindOf(url);
  if (kind !== 'postgres') return NOTHING_TO_DO[kind];

  checkPackages(COMMAND, PACKAGES.postgres);
  const { migrateSchema } = await import('../jobs/stores/postgres/schema.js');
  const { from, to } = await migrateSchema({ url, schema }).catch((cause: unknown) => {
    throw new Error(`The schema ${schema} was not migrated. ${describeError(cause)}`, { cause });
  });
  const result = from === to ? 'is up to date, at' : `was migrated from version ${from} to`;
  return `The schema ${schema} ${result} version ${to}.`;
}

/** Prints what `migrate` would run. It connects to nothing, so the URL may name any store. */
export async function printMigration(file: string | undefined, env: Environment): Promise<string> {
  const { schema } = jobsSettings(file, env);
  checkPackages(COMMAND, ['bullmq']);
  const { migrationScript } = await import('../jobs/bullmq/internals/migration-script.js');
  return migrationScript(schema);
}

function jobsSettings(file: string | undefined, env: Environment): { url: string; schema: string } {
  const { jobs } = loadConfig({ file, env }).settings;
  if (jobs?.url === undefined) {
    return refuse('resilience.jobs.url', 'is not set. Name the config file, or set RESILIENCE_JOBS_URL.');
  }
  return { url: jobs.url, schema: jobs.schema };
}
