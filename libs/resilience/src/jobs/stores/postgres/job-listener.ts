import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryResult } from 'pg';
import { Mutex } from '../../../stores/locks.js';
import { anyJobDueSql, isListenStatement, jobNotification } from '../../bullmq/internals/sql-tables.js';
import type { DriverOptions } from '../store-driver.js';
import type { SessionPool } from '../../../stores/postgres/session-pool.js';
import type { Session } from '../../../stores/postgres/session.js';

const HEARTBEAT_MS = 2000;
const POLL_MS = 250;

/**
 * The connection that BullMQ holds to hear of new jobs. On an `error` BullMQ asks for another.
 *
 * A connection that only listens cannot tell silence from an empty queue, so this one sends a heartbeat.
 * Behind a pooler `LISTEN` may end up on a session that is not ours, so there it polls instead.
 */
export class JobListener extends EventEmitter {
  private readonly released = new AbortController();
  private readonly mutex = new Mutex();

  constructor(
    private readonly pool: SessionPool,
    private readonly session: Session,
    private readonly options: Pick<DriverOptions, 'schema' | 'queueName'>,
  ) {
    super();
    session.client.on('notification', (message) => this.emit('notification', message));
    session.client.on('error', (error) => this.fail(error));
    this.keepAsking().catch((error: unknown) => this.fail(error));
  }

  async query(sql: string, params?: readonly unknown[]): Promise<Pick<QueryResult, 'rows'>> {
    if (this.session.route === 'pooler' && isListenStatement(sql)) return { rows: [] };
    try {
      return await this.mutex.run(() => this.session.query(sql, params));
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  release(): void {
    if (this.released.signal.aborted) return;
    this.released.abort();
    this.pool.discard(this.session);
  }

  private async keepAsking(): Promise<void> {
    const { signal } = this.released;
    const isDirect = this.session.route === 'direct';
    for (;;) {
      await sleep(isDirect ? HEARTBEAT_MS : POLL_MS, undefined, { signal, ref: false });
      await this.mutex.run<unknown>(() => (isDirect ? this.session.send('SELECT 1') : this.poll()));
    }
  }

  private async poll(): Promise<void> {
    const { schema, queueName } = this.options;
    const { rows } = await this.session.send(anyJobDueSql(schema), [queueName, Date.now()]);
    if (rows[0].due) this.emit('notification', jobNotification(queueName));
  }

  private fail(error: unknown): void {
    if (this.released.signal.aborted) return;
    this.release();
    if (this.listenerCount('error') > 0) this.emit('error', error);
  }
}
