import { setTimeout as sleep } from 'node:timers/promises';
import { propertyOf } from '../core/failure/causes.js';
import { StoreSetupError } from '../stores/misconfiguration.js';
import { STORE_TIMEOUT_MS, TICK_MS } from '../stores/timeouts.js';
import type { KeyStore, TakenKey } from './key-store.js';
import { KEYS_TABLE, type KeysLocation, keysTableIn, keysTableScript } from './keys-table.js';

const SWEEP_BATCH = 1000;
const INSUFFICIENT_PRIVILEGE = '42501';
const RUN_MIGRATE = 'Run nestjs-resilience-starter migrate with a role that may, or give its --sql to your DBA.';
const LEASE_END = "now() + $4 * interval '1 millisecond'";
const EXPIRY = "now() + $5 * interval '1 millisecond'";

/** A `SessionPool`, or the embedded store. */
interface Database {
  query(sql: string, params?: unknown[]): Promise<{ rows: Record<string, unknown>[] }>;
  close(): void;
}

export function postgresKeyStore(database: Database, location: KeysLocation): KeyStore {
  const table = keysTableIn(location.schema);
  return {
    async connect() {
      const { rows } = await database.query('SELECT to_regclass($1) IS NOT NULL AS found', [table]);
      if (!rows[0]!.found) await createTable(database, location);
      await checkRights(database, location);
    },

    async takeIfFree(key) {
      const { rows } = await database.query(
        `WITH taken AS (
           INSERT INTO ${table} AS key (id, owner, fingerprint, lease_ends_at, expires_at)
           VALUES ($1, $2, $3, ${LEASE_END}, ${EXPIRY})
           ON CONFLICT (id) DO UPDATE
             SET owner = $2, fingerprint = $3, answer = NULL, lease_ends_at = ${LEASE_END}, expires_at = ${EXPIRY}
             WHERE key.expires_at <= now()
           RETURNING owner, fingerprint, answer, true AS "isHeld"
         )
         SELECT * FROM taken UNION ALL
         SELECT owner, fingerprint, answer, lease_ends_at > now() FROM ${table}
         WHERE id = $1 AND expires_at > now() AND NOT EXISTS (SELECT FROM taken)`,
        [key.id, key.owner, key.fingerprint, key.leaseMs, key.keepMs],
      );
      // A rival that took the key while this statement ran is not in its snapshot.
      if (!rows[0]) return this.takeIfFree(key);
      return rows[0].owner === key.owner ? undefined : (rows[0] as unknown as TakenKey);
    },

    updateIfOwned: ({ id, owner, answer, leaseMs, keepMs }) =>
      database.query(
        `UPDATE ${table} SET answer = $3, lease_ends_at = ${LEASE_END}, expires_at = ${EXPIRY}
         WHERE id = $1 AND owner = $2 AND answer IS NULL`,
        [id, owner, answer, leaseMs, keepMs],
      ),

    freeIfOwned: ({ id, owner }) => database.query(`DELETE FROM ${table} WHERE id = $1 AND owner = $2`, [id, owner]),

    async removeExpired() {
      const expired = `SELECT id FROM ${table} WHERE expires_at <= now() LIMIT ${SWEEP_BATCH} FOR UPDATE SKIP LOCKED`;
      const { rows } = await database.query(`DELETE FROM ${table} WHERE id IN (${expired}) RETURNING true`);
      return rows.length === SWEEP_BATCH;
    },

    close: () => database.close(),
  };
}

async function createTable(database: Database, { schema, migrate, isJobsSchema }: KeysLocation): Promise<void> {
  const problem = `The table ${schema}.${KEYS_TABLE} is missing`;
  if (!migrate) throw new StoreSetupError(`${problem}, and migrate is false. ${RUN_MIGRATE}`);

  // At a first start the jobs create their schema. Doing so at the same moment would fail their migration.
  for (let waitedMs = 0; isJobsSchema && waitedMs < STORE_TIMEOUT_MS; waitedMs += TICK_MS) {
    const { rows } = await database.query('SELECT 1 FROM pg_namespace WHERE nspname = $1', [schema]);
    if (rows.length > 0) break;
    await sleep(TICK_MS);
  }

  await database.query(keysTableScript(schema)).catch((cause: unknown) => {
    if (propertyOf(cause, 'code') !== INSUFFICIENT_PRIVILEGE) throw cause;
    throw new StoreSetupError(`${problem}, and this role may not create it. ${RUN_MIGRATE}`, { cause });
  });
}

/** With only some of them, keys would be taken and never answered. */
async function checkRights(database: Database, { schema }: KeysLocation): Promise<void> {
  const { rows } = await database.query(
    `SELECT privilege FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
     WHERE NOT has_table_privilege($1::text, privilege)`,
    [keysTableIn(schema)],
  );
  const missing = rows.map(({ privilege }) => privilege).join(', ');
  if (missing) throw new StoreSetupError(`Grant this role ${missing} on ${schema}.${KEYS_TABLE}.`);
}
