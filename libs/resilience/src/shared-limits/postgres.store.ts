import type { Socket } from 'node:net';
import type { Client, QueryResult } from 'pg';
import type { BucketRequest, TokenGrant, TokenRequest, WindowRequest } from '../core/engine/shared-tokens.js';
import { requirePackage } from '../packages/optional-packages.js';
import { clientConfig } from '../stores/postgres/client-config.js';
import type { StoreAddress } from '../stores/store-url.js';
import { FORGET_AFTER_MS, type LimitStore } from './limit-store.js';

const TABLE = 'resilience_shared_limits';
const NOW = '(extract(epoch FROM clock_timestamp()) * 1000)::float8';

// `at_ms` holds when a bucket's last token fell due, when a replica was last heard, or the tokens of a window's slice.
// The table is unlogged, since losing it costs one burst, and logging would cost each call a write to the disk.
const CREATE_TABLE = `
  CREATE UNLOGGED TABLE IF NOT EXISTS ${TABLE} (
    owner text, member text, at_ms float8 NOT NULL, expires_ms float8 NOT NULL, PRIMARY KEY (owner, member)
  ) WITH (fillfactor = 50)`;

/** Statements are sent as one text, for one round trip. All that is written into them is numbers and hexadecimal ids. */
export class PostgresLimitStore implements LimitStore {
  readonly concurrency = 1;
  private readonly client: Client;

  constructor(address: StoreAddress) {
    const { Client } = requirePackage('pg');
    this.client = new Client(clientConfig(address));
    // A failure shows in the query that meets it.
    this.client.on('error', () => {});
  }

  async connect(): Promise<void> {
    await this.client.connect();
    // Even `IF NOT EXISTS` takes the right to create, which the role may lack.
    if (await this.hasTable()) return;
    try {
      await this.client.query(CREATE_TABLE);
    } catch (error) {
      // Replicas that start together all try.
      if (!(await this.hasTable())) throw error;
    }
  }

  async reserve(quotaId: string, request: TokenRequest): Promise<TokenGrant> {
    const lock = `
      INSERT INTO ${TABLE} AS stored VALUES ('${quotaId}', '', 0, 0)
      ON CONFLICT (owner, member) DO UPDATE SET at_ms = stored.at_ms`;
    const take = request.kind === 'bucket' ? takeFromBucket(quotaId, request) : takeFromWindow(quotaId, request);
    const [grant] = await this.transact<TokenGrant>(`${lock}; ${take}`);
    return grant!;
  }

  async heartbeat(groupId: string, replicaId: string): Promise<Map<string, number>> {
    const rows = await this.transact<{ member: string; at_ms: number }>(`
      DELETE FROM ${TABLE} WHERE (owner, member) IN (
        SELECT owner, member FROM ${TABLE} WHERE expires_ms < (SELECT ${NOW}) LIMIT 5000 FOR UPDATE SKIP LOCKED
      );
      INSERT INTO ${TABLE} VALUES ('${groupId}', '${replicaId}', ${NOW}, ${NOW} + ${FORGET_AFTER_MS})
      ON CONFLICT (owner, member) DO UPDATE SET at_ms = excluded.at_ms, expires_ms = excluded.expires_ms;
      SELECT member, at_ms FROM ${TABLE} WHERE owner = '${groupId}'`);
    return new Map(rows.map(({ member, at_ms }) => [member, at_ms]));
  }

  leave(groupId: string, replicaId: string): Promise<unknown> {
    return this.transact(`DELETE FROM ${TABLE} WHERE owner = '${groupId}' AND member = '${replicaId}'`);
  }

  close(): void {
    this.client.end().catch(() => {});
    (this.client.connection.stream as Socket).destroy();
  }

  private async hasTable(): Promise<boolean> {
    const [found] = await this.transact<{ exists: boolean }>(`SELECT to_regclass('${TABLE}') IS NOT NULL AS exists`);
    return found!.exists;
  }

  /** The rows of the last statement. Under a stricter isolation, replicas would fail each other's transactions. */
  private async transact<Row>(statements: string): Promise<Row[]> {
    const sql = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout TO '1s'; ${statements}; COMMIT`;
    const results = (await this.client.query(sql)) as unknown as QueryResult[];
    return results.at(-2)!.rows as Row[];
  }
}

function takeFromBucket(quotaId: string, request: BucketRequest): string {
  const { wanted, intervalMs, refillMs, earliestMs, latestMs, turnMs } = request;
  const isBucket = `owner = '${quotaId}' AND member = ''`;
  const lastDue = `now + first + (count - 1) * ${intervalMs}`;
  return `
    WITH clock AS (SELECT ${NOW} AS now),
    due AS (
      SELECT now, greatest(at_ms + ${intervalMs} - now, ${earliestMs}) AS first FROM ${TABLE}, clock WHERE ${isBucket}
    ),
    turn AS (SELECT *, least(greatest(first, 0) + ${turnMs}, ${latestMs}) AS last FROM due),
    run AS (
      SELECT *, greatest(least(${wanted}, floor((last - first) / ${intervalMs} + 1e-6) + 1), 0) AS count FROM turn
    )
    UPDATE ${TABLE} SET at_ms = ${lastDue}, expires_ms = ${lastDue} + ${refillMs}
    FROM run WHERE ${isBucket}
    RETURNING first AS "firstMs", count`;
}

function takeFromWindow(quotaId: string, request: WindowRequest): string {
  const { wanted, limit, windowMs, sliceMs, latestMs, unreported, leastUsed } = request;
  const owner = `'${quotaId}:window'`;
  // Other rows' members are no numbers, and the planner may cast before it filters.
  const sliceStart = `CASE WHEN owner = ${owner} THEN member::float8 END`;
  const liveSlices = `
    clock AS (SELECT ${NOW} AS now),
    slices AS (
      SELECT ${sliceStart} + ${windowMs} - now AS frees_in, at_ms AS tokens FROM ${TABLE}, clock WHERE owner = ${owner}
    ),
    live AS (SELECT * FROM slices WHERE frees_in > 0),
    total AS (SELECT coalesce(sum(tokens), 0) AS used FROM live)`;
  const book = `
    INSERT INTO ${TABLE} AS stored
    SELECT ${owner}, (floor((now + first) / ${sliceMs}) * ${sliceMs})::bigint, count, now + first + ${windowMs}
    FROM run, clock WHERE count > 0
    ON CONFLICT (owner, member) DO UPDATE SET at_ms = stored.at_ms + excluded.at_ms, expires_ms = excluded.expires_ms`;
  const report = `
    WITH ${liveSlices},
    run AS (SELECT 0 AS first, greatest(${unreported}, ${leastUsed} - used) AS count FROM total)
    ${book};`;
  return `
    ${unreported > 0 ? report : ''}
    WITH ${liveSlices},
    moments AS (SELECT * FROM live UNION ALL SELECT 0, 0),
    room AS (
      SELECT frees_in AS first, ${limit} - used + sum(tokens) OVER (ORDER BY frees_in) AS free FROM moments, total
    ),
    run AS (
      SELECT first, CASE WHEN first <= ${latestMs} THEN least(${wanted}, free) ELSE 0 END AS count
      FROM room WHERE free > 0 ORDER BY first LIMIT 1
    ),
    booked AS (${book})
    SELECT first AS "firstMs", count, used + count AS used, now AS "madeAt" FROM run, total, clock`;
}
