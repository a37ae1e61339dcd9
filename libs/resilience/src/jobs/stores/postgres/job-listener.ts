import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryResult } from 'pg';
import { Mutex } from '../../../stores/locks.js';
import { isListenStatement, jobNotification, queuesWithDueJobsSql } from '../../bullmq/internals/sql-tables.js';
import type { SessionPool } from '../../../stores/postgres/session-pool.js';
import type { Session } from '../../../stores/postgres/session.js';

const HEARTBEAT_MS = 2000;
const POLL_MS = 250;

/**
 * The one connection on which all lanes hear of new jobs. It ends with its last client, or on an error.
 *
 * A connection that only listens cannot tell silence from an empty queue, so this one sends a heartbeat.
 * Behind a pooler `LISTEN` may end up on a session that is not ours, so there it polls instead.
 */
export class JobListener {
  /** With the queue that each is for. */
  private readonly clients = new Map<EventEmitter, string>();
  private readonly ending = new AbortController();
  private readonly mutex = new Mutex();
  private readonly session: Promise<Session>;

  constructor(
    private readonly pool: SessionPool,
    private readonly schema: string,
  ) {
    this.session = pool.take();
    this.session.then((session) => this.listen(session)).catch((error: unknown) => this.fail(error));
  }

  get hasEnded(): boolean {
    return this.ending.signal.aborted;
  }

  /** As much of a pg client as BullMQ uses. After an `error` BullMQ asks for another. */
  async connect(queueName: string): Promise<object> {
    const client = new EventEmitter();
    this.clients.set(client, queueName);
    const session = await this.session;
    return Object.assign(client, {
      query: (sql: string, params?: unknown[]) => this.query(session, sql, params),
      release: () => this.release(client),
    });
  }

  private async query(session: Session, sql: string, params?: unknown[]): Promise<Pick<QueryResult, 'rows'>> {
    if (session.route === 'pooler' && isListenStatement(sql)) return { rows: [] };
    try {
      return await this.mutex.run(() => session.query(sql, params));
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  private release(client: EventEmitter): void {
    this.clients.delete(client);
    if (this.clients.size === 0) this.ending.abort();
  }

  private async listen(session: Session): Promise<void> {
    const { signal } = this.ending;
    signal.addEventListener('abort', () => this.pool.discard(session));
    session.client.on('notification', (message) => this.notify(message));
    session.client.on('error', (error) => this.fail(error));

    const isDirect = session.route === 'direct';
    for (;;) {
      await sleep(isDirect ? HEARTBEAT_MS : POLL_MS, undefined, { signal, ref: false });
      await this.mutex.run<unknown>(() => (isDirect ? session.send('SELECT 1') : this.poll(session)));
    }
  }

  private async poll(session: Session): Promise<void> {
    const { rows } = await session.send(queuesWithDueJobsSql(this.schema), [[...this.clients.values()], Date.now()]);
    for (const { name } of rows) this.notify(jobNotification(name));
  }

  private notify(message: object): void {
    for (const client of this.clients.keys()) client.emit('notification', message);
  }

  private fail(error: unknown): void {
    if (this.hasEnded) return;
    this.ending.abort();
    for (const client of this.clients.keys()) {
      if (client.listenerCount('error') > 0) client.emit('error', error);
    }
  }
}
