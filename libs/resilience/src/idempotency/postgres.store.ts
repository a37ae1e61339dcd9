import { setTimeout as sleep } from 'node:timers/promises';
import { propertyOf } from '../core/failure/causes.js';
import { StoreSetupError } from '../stores/misconfiguration.js';
import { STORE_TIMEOUT_MS, TICK_MS } from '../stores/timeouts.js';
import { KEYS_TABLE, type KeysLocation, keysTableIn, keysTableScript } from './keys-table.js';
import type { KeyStore, KeyTimes, TakenKey } from './key-store.js';

const SWEEP_BATCH = 1000;
const INSUFFICIENT_PRIVILEGE = '42501';
const RUN_MIGRATE = 'Run nestjs-resilience-starter migrate with a role that may, or give its --sql to your DBA.';

/** A `SessionPool`, or the embedded store. */
interface Database {
  query(sql: string, params?: unknown[]): Promise<{ rows: Record<string, unknown>[] }>;
  close(): void;
}

export class PostgresKeyStore implements KeyStore {
  private readonly table: string;
  private readonly leaseEnd: string;
  private readonly expiry: string;
  private readonly expiryOfAnswer: string;

  constructor(
    private readonly database: Database,
    private readonly options: KeysLocation,
    { leaseMs, keepMs, keepUnansweredMs }: KeyTimes,
  ) {
    this.table = keysTableIn(options.schema);
    this.leaseEnd = fromNow(leaseMs);
    this.expiry = fromNow(keepUnansweredMs);
    this.expiryOfAnswer = fromNow(keepMs);
  }

  async connect(): Promise<void> {
    const found = 'SELECT to_regclass($1) IS NOT NULL AS found';
    const { rows } = await this.database.query(found, [this.table]);
    if (!rows[0]!.found) await this.createTable();
    await this.checkRights();
  }

  async takeIfFree(id: string, owner: string, fingerprint: string): Promise<TakenKey | undefined> {
    const { rows } = await this.database.query(
      `WITH taken AS (
         INSERT INTO ${this.table} AS key (id, owner, fingerprint, lease_ends_at, expires_at)
         VALUES ($1, $2, $3, ${this.leaseEnd}, ${this.expiry})
         ON CONFLICT (id) DO UPDATE
           SET owner = $2, fingerprint = $3, answer = NULL, lease_ends_at = ${this.leaseEnd}, expires_at = ${this.expiry}
           WHERE key.expires_at <= now()
         RETURNING owner, fingerprint, answer, true AS is_held
       )
       SELECT * FROM taken UNION ALL
       SELECT owner, fingerprint, answer, lease_ends_at > now() FROM ${this.table}
       WHERE id = $1 AND expires_at > now() AND NOT EXISTS (SELECT FROM taken)`,
      [id, owner, fingerprint],
    );
    const [row] = rows as { owner: string; fingerprint: string; answer: string | null; is_held: boolean }[];
    // A rival that took the key while this statement ran is not in its snapshot.
    if (!row) return this.takeIfFree(id, owner, fingerprint);
    if (row.owner === owner) return undefined;
    return { fingerprint: row.fingerprint, answer: row.answer ?? undefined, isHeld: row.is_held };
  }

  async updateIfOwned(id: string, owner: string, answer?: string): Promise<void> {
    const expiry = answer === undefined ? this.expiry : this.expiryOfAnswer;
    await this.database.query(
      `UPDATE ${this.table} SET answer = $3, lease_ends_at = ${this.leaseEnd}, expires_at = ${expiry}
       WHERE id = $1 AND owner = $2 AND answer IS NULL`,
      [id, owner, answer ?? null],
    );
  }

  async freeIfOwned(id: string, owner: string): Promise<void> {
    await this.database.query(`DELETE FROM ${this.table} WHERE id = $1 AND owner = $2`, [id, owner]);
  }

  async removeExpired(): Promise<boolean> {
    const expired = `SELECT id FROM ${this.table} WHERE expires_at <= now() LIMIT ${SWEEP_BATCH} FOR UPDATE SKIP LOCKED`;
    const { rows } = await this.database.query(`DELETE FROM ${this.table} WHERE id IN (${expired}) RETURNING true`);
    return rows.length === SWEEP_BATCH;
  }

  close(): void {
    this.database.close();
  }

  private async createTable(): Promise<void> {
    const { schema, migrate, isJobsSchema } = this.options;
    const problem = `The table ${schema}.${KEYS_TABLE} is missing`;
    if (!migrate) throw new StoreSetupError(`${problem}, and migrate is false. ${RUN_MIGRATE}`);
    if (isJobsSchema) await this.awaitSchema();
    await this.database.query(keysTableScript(schema)).catch((cause: unknown) => {
      if (propertyOf(cause, 'code') !== INSUFFICIENT_PRIVILEGE) throw cause;
      throw new StoreSetupError(`${problem}, and this role may not create it. ${RUN_MIGRATE}`, { cause });
    });
  }

  /** At a first start the jobs create it. Doing so at the same moment would fail their migration. */
  private async awaitSchema(): Promise<void> {
    for (let waitedMs = 0; waitedMs < STORE_TIMEOUT_MS; waitedMs += TICK_MS) {
      const { rows } = await this.database.query('SELECT 1 FROM pg_namespace WHERE nspname = $1', [
        this.options.schema,
      ]);
      if (rows.length > 0) return;
      await sleep(TICK_MS);
    }
  }

  /** With only some of them, keys would be taken and never answered. */
  private async checkRights(): Promise<void> {
    const { rows } = await this.database.query(
      `SELECT privilege FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
       WHERE NOT has_table_privilege($1::text, privilege)`,
      [this.table],
    );
    const missing = rows.map(({ privilege }) => privilege).join(', ');
    if (missing) throw new StoreSetupError(`Grant this role ${missing} on ${this.options.schema}.${KEYS_TABLE}.`);
  }
}

function fromNow(ms: number): string {
  return `now() + ${ms} * interval '1 millisecond'`;
}
