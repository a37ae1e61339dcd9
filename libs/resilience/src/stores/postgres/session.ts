import type { Socket } from 'node:net';
import type { Client, QueryResult } from 'pg';
import { STORE_TIMEOUT_MS } from '../timeouts.js';
import type { WatchedConnection } from '../watchdog.js';

/** Shorter than our timeout, so that a wait for a lock is not taken for silence and leaves no process behind. */
const LOCK_TIMEOUT = '3s';

/**
 * An SQL expression that makes the commit wait for the disk, and keeps a setting that waits for standbys too.
 * With `synchronous_commit` off, a power cut loses the last commits.
 */
export function waitForDiskSql(scope: 'session' | 'transaction'): string {
  const setting = "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')";
  return `set_config('synchronous_commit', ${setting}, ${scope === 'transaction'})`;
}

// A pooler makes up the process id that it announces, so behind one this sets nothing and gives no row.
// Under a stricter isolation, workers that finish together fail each other's statements.
// A plan that was kept from when a table was small would read all of it. Forbidding that can make a plan seem worth compiling.
// While a table grows, PostgreSQL may plan a prepared statement anew each time, which doubles the cost of an enqueue.
const PREPARE_IF_DIRECT = `
  SELECT set_config('search_path', $1, false),
         set_config('lock_timeout', '${LOCK_TIMEOUT}', false),
         set_config('default_transaction_isolation', 'read committed', false),
         set_config('enable_seqscan', 'off', false),
         set_config('jit', 'off', false),
         set_config('plan_cache_mode', 'force_generic_plan', false),
         ${waitForDiskSql('session')}
  WHERE pg_backend_pid()::text = $2`;

export interface SessionOptions {
  /** Where statements find their tables. */
  readonly schema: string;
  /** The statements that stay prepared, with a name for each text. */
  readonly prepared?: ReadonlyMap<string, string>;
}

/** One connection, whose statements run under our settings whatever the database's defaults are. */
export class Session implements WatchedConnection {
  /** It begins by waiting for the server's greeting. */
  timeoutMs: number | undefined = STORE_TIMEOUT_MS;
  /** Behind a pooler, such as PgBouncer, each transaction may get another of the server's sessions. */
  route: 'direct' | 'pooler' | undefined;

  constructor(
    readonly client: Client,
    private readonly options: SessionOptions,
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

  private get quotedSchema(): string {
    return this.client.escapeIdentifier(this.options.schema);
  }

  async prepare(): Promise<void> {
    const { processID } = this.client as Client & { processID: number };
    const { rows } = await this.send(PREPARE_IF_DIRECT, [this.quotedSchema, String(processID)]);
    this.route = rows.length > 0 ? 'direct' : 'pooler';
  }

  /** After a failure the session may be inside a transaction, and must be discarded. */
  query(sql: string, params?: readonly unknown[], timeoutMs?: number): Promise<QueryResult> {
    if (this.route === 'direct') return this.send(sql, params, timeoutMs);
    return this.queryInTransaction(sql, params, timeoutMs);
  }

  /** Runs a statement as it is, with none of our settings behind a pooler. */
  async send(sql: string, params?: readonly unknown[], timeoutMs = STORE_TIMEOUT_MS): Promise<QueryResult> {
    // A statement with a name stays prepared on the server's session.
    const name = this.route === 'direct' ? this.options.prepared?.get(sql) : undefined;
    this.timeoutMs = timeoutMs;
    try {
      return await this.client.query({ name, text: sql }, params as unknown[]);
    } finally {
      this.timeoutMs = undefined;
    }
  }

  /** Settings that outlived the transaction would reach the pooler's other clients. */
  private async queryInTransaction(sql: string, params?: readonly unknown[], timeoutMs?: number): Promise<QueryResult> {
    await this.send(`
      BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL search_path TO ${this.quotedSchema};
      SET LOCAL lock_timeout TO '${LOCK_TIMEOUT}';
      SET LOCAL enable_seqscan TO off;
      SET LOCAL jit TO off;
      SET LOCAL idle_in_transaction_session_timeout TO '15s';
      SELECT ${waitForDiskSql('transaction')}`);
    const result = await this.send(sql, params, timeoutMs);
    await this.send('COMMIT');
    return result;
  }
}
