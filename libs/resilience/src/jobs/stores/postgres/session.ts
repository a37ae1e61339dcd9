import type { Socket } from 'node:net';
import type { Client, QueryResult } from 'pg';
import { PATIENCE_MS } from '../../../stores/patience.js';
import { STATEMENTS_TO_PREPARE } from '../../bullmq/internals/sql-backend.js';
import type { WatchedConnection } from '../silence-watch.js';

/** Shorter than our patience, so that a wait for a lock is not taken for silence and leaves no process behind. */
const LOCK_TIMEOUT = '3s';

// A pooler makes up the process id that it announces, so behind one this sets nothing and gives no row.
// Under a stricter isolation, workers that finish together fail each other's statements.
const PREPARE_IF_DIRECT = `
  SELECT set_config('search_path', $1, false),
         set_config('lock_timeout', '${LOCK_TIMEOUT}', false),
         set_config('default_transaction_isolation', 'read committed', false)
  WHERE pg_backend_pid()::text = $2`;

/** One connection, whose statements find BullMQ's tables and run under the settings that BullMQ needs. */
export class Session implements WatchedConnection {
  /** It begins by waiting for the server's greeting. */
  patienceMs: number | undefined = PATIENCE_MS;
  /** Behind a pooler, such as PgBouncer, each transaction may get another of the server's sessions. */
  route: 'direct' | 'pooler' | undefined;

  constructor(
    readonly client: Client,
    private readonly quotedSchema: string,
  ) {
    // A connection that drops with no listener ends the process. Its query fails too, and is reported there.
    client.on('error', () => {});
  }

  get socket(): Socket {
    return this.client.connection.stream as Socket;
  }

  get ended(): boolean {
    return this.socket.destroyed;
  }

  async prepare(): Promise<void> {
    const { processID } = this.client as Client & { processID: number };
    const { rows } = await this.send(PREPARE_IF_DIRECT, [this.quotedSchema, String(processID)]);
    this.route = rows.length > 0 ? 'direct' : 'pooler';
  }

  /** After a failure the session may be inside a transaction, and must be discarded. */
  query(sql: string, params?: readonly unknown[], patienceMs?: number): Promise<QueryResult> {
    if (this.route === 'direct') return this.send(sql, params, patienceMs);
    return this.queryInTransaction(sql, params, patienceMs);
  }

  /** Runs a statement as it is, with none of our settings behind a pooler. */
  async send(sql: string, params?: readonly unknown[], patienceMs = PATIENCE_MS): Promise<QueryResult> {
    // A statement with a name stays prepared on the server's session.
    const name = this.route === 'direct' ? STATEMENTS_TO_PREPARE.get(sql) : undefined;
    this.patienceMs = patienceMs;
    try {
      return await this.client.query({ name, text: sql }, params as unknown[]);
    } finally {
      this.patienceMs = undefined;
    }
  }

  /** Settings that outlived the transaction would reach the pooler's other clients. */
  private async queryInTransaction(
    sql: string,
    params?: readonly unknown[],
    patienceMs?: number,
  ): Promise<QueryResult> {
    await this.send(`
      BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL search_path TO ${this.quotedSchema};
      SET LOCAL lock_timeout TO '${LOCK_TIMEOUT}';
      SET LOCAL idle_in_transaction_session_timeout TO '15s'`);
    const result = await this.send(sql, params, patienceMs);
    await this.send('COMMIT');
    return result;
  }
}
