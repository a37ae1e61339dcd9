import type { Socket } from 'node:net';
import type { Client, QueryResult } from 'pg';
import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { requirePackage } from '../packages/optional-packages.js';
import { clientConfig } from '../stores/postgres/client-config.js';
import { FORGET_AFTER_MS, type LimitStore, type LimitStoreOptions, type RollCall } from './limit-store.js';

const TABLE = 'resilience_shared_limits';
const NOW = '(extract(epoch FROM clock_timestamp()) * 1000)::float8';

// A row is a bucket, with the time of its next token, or a replica, with the time that it was last heard.
// It is unlogged, since losing it costs one burst, and logging would cost each call a write to the disk.
const CREATE_TABLE = `
  SELECT pg_advisory_xact_lock(hashtext('${TABLE}'));
  CREATE UNLOGGED TABLE IF NOT EXISTS ${TABLE} (
    owner text, member text, at_ms float8 NOT NULL, expires_ms float8 NOT NULL, PRIMARY KEY (owner, member)
  ) WITH (fillfactor = 50)`;

/** Statements are sent as one text, for one round trip. All that is written into them is numbers and hexadecimal ids. */
export class PostgresLimitStore implements LimitStore {
  private readonly client: Client;
  private previous: Promise<unknown> = Promise.resolve();

  constructor({ url, connection }: LimitStoreOptions) {
    const { Client } = requirePackage('pg');
    this.client = new Client(clientConfig(url, connection));
    // A failure shows in the query that meets it.
    this.client.on('error', () => {});
  }

  async connect(): Promise<void> {
    await this.client.connect();
    // Even `IF NOT EXISTS` takes the right to create, which the role may lack.
    const [found] = await this.transact<{ exists: boolean }>(`SELECT to_regclass('${TABLE}') IS NOT NULL AS exists`);
    if (!found!.exists) await this.transact(CREATE_TABLE);
  }

  async reserve(bucketId: string, request: TokenRequest): Promise<TokenGrant> {
    const { wanted, intervalMs, toleranceMs, earliestMs, latestMs, turnMs } = request;
    const isBucket = `owner = '${bucketId}' AND member = ''`;
    const [grant] = await this.transact<TokenGrant>(`
      INSERT INTO ${TABLE} VALUES ('${bucketId}', '', 0, 0) ON CONFLICT (owner, member) DO UPDATE SET expires_ms = 0;
      WITH clock AS (SELECT ${NOW} AS now),
      due AS (SELECT now, greatest(at_ms - now, ${earliestMs}) AS first FROM ${TABLE}, clock WHERE ${isBucket}),
      turn AS (SELECT *, least(greatest(first, 0) + ${turnMs}, ${latestMs}) AS last FROM due),
      run AS (
        SELECT *, greatest(least(${wanted}, floor((last - first) / ${intervalMs} + 1e-6) + 1), 0) AS count FROM turn
      )
      UPDATE ${TABLE}
      SET at_ms = now + first + count * ${intervalMs}, expires_ms = now + first + count * ${intervalMs} + ${toleranceMs}
      FROM run WHERE ${isBucket}
      RETURNING first AS "firstMs", count`);
    return grant!;
  }

  async checkIn(groupId: string, replicaId: string): Promise<RollCall> {
    const rows = await this.transact<{ member: string; at_ms: number }>(`
      DELETE FROM ${TABLE} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${TABLE} WHERE expires_ms < (SELECT ${NOW}) LIMIT 5000 FOR UPDATE SKIP LOCKED
      ));
      INSERT INTO ${TABLE} VALUES ('${groupId}', '${replicaId}', ${NOW}, ${NOW} + ${FORGET_AFTER_MS})
      ON CONFLICT (owner, member) DO UPDATE SET at_ms = excluded.at_ms, expires_ms = excluded.expires_ms;
      SELECT member, at_ms FROM ${TABLE} WHERE owner = '${groupId}'`);
    const heardAt = new Map(rows.map(({ member, at_ms }) => [member, at_ms]));
    return { now: heardAt.get(replicaId)!, heardAt };
  }

  async checkOut(groupId: string, replicaId: string): Promise<void> {
    await this.transact(`DELETE FROM ${TABLE} WHERE owner = '${groupId}' AND member = '${replicaId}'`);
  }

  close(): void {
    this.client.end().catch(() => {});
    (this.client.connection.stream as Socket).destroy();
  }

  /** The rows of the last statement. Under a stricter isolation, replicas would fail each other's transactions. */
  private async transact<Row>(statements: string): Promise<Row[]> {
    const sql = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout TO '1s'; ${statements}; COMMIT`;
    // A pg client takes one query at a time.
    const sending = this.previous.then(() => this.client.query(sql));
    this.previous = sending;
    const results = (await sending) as unknown as QueryResult[];
    return results.at(-2)!.rows as Row[];
  }
}
