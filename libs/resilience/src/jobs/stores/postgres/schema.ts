import type { PgQueryable } from 'bullmq';
import { propertyOf } from '../../../core/failure/causes.js';
import { StoreSetupError } from '../../../stores/misconfiguration.js';
import { bullmq } from '../../bullmq/bullmq.js';
import { migrationScript } from '../../bullmq/internals/migration-script.js';
import { addSearchIndexSql } from '../../bullmq/internals/sql-search.js';
import { MISSING_RIGHTS } from '../../bullmq/internals/sql-tables.js';
import { type PoolOptions, SessionPool } from '../../../stores/postgres/session-pool.js';

const MIGRATION_TIMEOUT_MS = 120_000;
const INSUFFICIENT_PRIVILEGE = '42501';
const RUN_MIGRATE = 'Run nestjs-resilience-starter migrate with a role that may, or give its --sql to your DBA.';

const UNLOGGED_TABLES = `
  SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE nspname = $1 AND relname IN ('job', 'job_log', 'meta') AND relpersistence = 'u'`;

/** Brings the schema up to date, on connections of its own, and tells its versions before and after. */
export async function migrateSchema(options: PoolOptions): Promise<{ from: number; to: number }> {
  const pool = new SessionPool(options);
  const schema = new JobsSchema(pool, options.schema);
  try {
    const from = await schema.version();
    if (from < bullmq.LATEST_SCHEMA_VERSION) await schema.migrate();
    await schema.addSearchIndex();
    return { from, to: await schema.version() };
  } finally {
    pool.close();
  }
}

/** BullMQ's tables and functions in one database. */
export class JobsSchema {
  constructor(
    private readonly pool: SessionPool,
    private readonly name: string,
  ) {}

  /** Resolves once this role can keep jobs here. Migrating takes more rights than that, so it is done only when due. */
  async prepare({ migrate }: { migrate: boolean }): Promise<void> {
    const version = await this.version();
    if (version < bullmq.LATEST_SCHEMA_VERSION) {
      const problem = `The schema ${this.name} ${version === 0 ? 'has no tables yet' : 'is out of date'}`;
      if (!migrate) throw new StoreSetupError(`${problem}, and resilience.jobs.migrate is false. ${RUN_MIGRATE}`);
      await this.migrate().catch((cause: unknown) => {
        if (propertyOf(cause, 'code') !== INSUFFICIENT_PRIVILEGE) throw cause;
        throw new StoreSetupError(`${problem}, and this role may not change it. ${RUN_MIGRATE}`, { cause });
      });
    }
    if (migrate) await this.addSearchIndex();
    await this.checkRights();
    await this.refuseUnloggedTables();
  }

  /** 0 before the first migration. It refuses a server that is too old, and a schema that is too new. */
  async version(): Promise<number> {
    const { assertPostgresVersion, assertSchemaCompatibility, SchemaMigrationRequiredError } = bullmq;
    const database = this.pool as PgQueryable;
    try {
      return await assertSchemaCompatibility(database, this.name);
    } catch (error) {
      if (!(error instanceof SchemaMigrationRequiredError)) throw error;
      await assertPostgresVersion(database);
      return 0;
    }
  }

  async migrate(): Promise<void> {
    await this.pool.query(await migrationScript(this.name), [], MIGRATION_TIMEOUT_MS);
  }

  async addSearchIndex(): Promise<void> {
    await this.pool.query(addSearchIndexSql(this.name));
  }

  private async checkRights(): Promise<void> {
    const { rows } = await this.pool.query(MISSING_RIGHTS, [this.name]);
    if (rows.length === 0) return;
    const missing = rows.map((row) => row.missing).join(', ');
    throw new StoreSetupError(`In the schema ${this.name}, grant this role ${missing}.`);
  }

  private async refuseUnloggedTables(): Promise<void> {
    const { rows } = await this.pool.query(UNLOGGED_TABLES, [this.name]);
    if (rows.length === 0) return;
    const table = `${this.name}.${rows[0].relname}`;
    throw new StoreSetupError(`${table} is unlogged, so a crash empties it. Run ALTER TABLE ${table} SET LOGGED.`);
  }
}
