// BullMQ's tables and functions in one database.
import type { PgQueryable } from 'bullmq';
import { propertyOf } from '../../../core/failure/causes.js';
import { StoreSetupError } from '../../../stores/misconfiguration.js';
import { type PoolOptions, SessionPool } from '../../../stores/postgres/session-pool.js';
import { bullmq } from '../../bullmq/bullmq.js';
import { migrationScript } from '../../bullmq/internals/migration-script.js';
import { REQUIRE_FUNCTIONS } from '../../bullmq/internals/sql-queues.js';
import { addSearchIndexSql } from '../../bullmq/internals/sql-search.js';
import type { DriverOptions } from '../store-driver.js';

const MIGRATION_TIMEOUT_MS = 120_000;
const INSUFFICIENT_PRIVILEGE = '42501';
const UNDEFINED_FUNCTION = '42883';
const RUN_MIGRATE = 'Run nestjs-resilience-starter migrate with a role that may, or give its --sql to your DBA.';

const RELATIONS = 'pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace AND nspname = $1';
const UNLOGGED_TABLES = `SELECT relname FROM ${RELATIONS} WHERE relname IN ('job', 'job_log', 'meta') AND relpersistence = 'u'`;
const MISSING_RIGHTS = `
  SELECT format('%s on %s', privilege, relname) AS missing
  FROM ${RELATIONS}, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'USAGE']) AS privilege
  WHERE CASE
    WHEN relname IN ('job', 'meta') AND privilege <> 'USAGE' THEN NOT has_table_privilege(pg_class.oid, privilege)
    WHEN relname IN ('job_log', 'event') AND privilege = 'INSERT' THEN NOT has_table_privilege(pg_class.oid, privilege)
    WHEN relname IN ('job_seq', 'event_seq') AND privilege = 'USAGE'
      THEN NOT has_sequence_privilege(pg_class.oid, 'USAGE, UPDATE')
  END
  ORDER BY 1`;

/** Brings the schema up to date, on connections of its own, and tells its versions before and after. */
export async function migrateSchema(options: PoolOptions): Promise<{ from: number; to: number }> {
  const { schema } = options;
  const pool = new SessionPool(options);
  try {
    const from = await versionOf(pool, schema);
    if (from < bullmq.LATEST_SCHEMA_VERSION) await runMigrations(pool, schema);
    await pool.query(addSearchIndexSql(schema));
    return { from, to: await versionOf(pool, schema) };
  } finally {
    pool.close();
  }
}

/** Resolves once this role can keep jobs here. Migrating takes more rights than that, so it is done only when due. */
export async function prepareSchema(pool: SessionPool, { schema, migrate }: DriverOptions): Promise<void> {
  const version = await versionOf(pool, schema);
  if (version < bullmq.LATEST_SCHEMA_VERSION) {
    const problem = `The schema ${schema} ${version === 0 ? 'has no tables yet' : 'is out of date'}`;
    if (!migrate) throw new StoreSetupError(`${problem}, and resilience.jobs.migrate is false. ${RUN_MIGRATE}`);
    await runMigrations(pool, schema).catch((cause: unknown) => {
      if (propertyOf(cause, 'code') !== INSUFFICIENT_PRIVILEGE) throw cause;
      throw new StoreSetupError(`${problem}, and this role may not change it. ${RUN_MIGRATE}`, { cause });
    });
  }
  if (migrate) await pool.query(addSearchIndexSql(schema));

  const missing = (await pool.query(MISSING_RIGHTS, [schema])).rows.map((row) => row.missing).join(', ');
  if (missing) throw new StoreSetupError(`In the schema ${schema}, grant this role ${missing}.`);
  await pool.query(REQUIRE_FUNCTIONS).catch((cause: Error) => {
    if (propertyOf(cause, 'code') !== UNDEFINED_FUNCTION) throw cause;
    // Quoted text would be masked.
    const problem = cause.message.replaceAll('"', '');
    throw new StoreSetupError(`The schema ${schema} is not as BullMQ made it: ${problem}`, { cause });
  });

  const [unlogged] = (await pool.query(UNLOGGED_TABLES, [schema])).rows.map((row) => `${schema}.${row.relname}`);
  if (!unlogged) return;
  throw new StoreSetupError(`${unlogged} is unlogged, so a crash empties it. Run ALTER TABLE ${unlogged} SET LOGGED.`);
}

/** 0 before the first migration. It refuses a server that is too old, and a schema that is too new. */
async function versionOf(pool: SessionPool, schema: string): Promise<number> {
  try {
    return await bullmq.assertSchemaCompatibility(pool as PgQueryable, schema);
  } catch (error) {
    if (!(error instanceof bullmq.SchemaMigrationRequiredError)) throw error;
    await bullmq.assertPostgresVersion(pool as PgQueryable);
    return 0;
  }
}

async function runMigrations(pool: SessionPool, schema: string): Promise<void> {
  await pool.query(await migrationScript(schema), [], MIGRATION_TIMEOUT_MS);
}
