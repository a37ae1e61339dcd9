import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { type EmbeddedQueryable, EmbeddedStore } from '../../nest/job-tokens.js';
import { loadOptionalPeer } from '../../nest/optional-peer.js';
import type { OpenDatabase } from './open-pglite.js';

const TIDY_EVERY_MS = 60_000;

/** PGlite's one connection, shared in turns by the app and BullMQ. It opens when it is first needed. */
export class PgliteStore extends EmbeddedStore {
  private readonly inTransaction = new AsyncLocalStorage<{ open: boolean }>();
  private opening: Promise<OpenDatabase> | undefined;
  private closing: Promise<void> | undefined;
  private tidying: NodeJS.Timeout | undefined;
  private lastTurn: Promise<unknown> = Promise.resolve();
  private schema = '';

  constructor(private readonly dataDir: string) {
    super();
  }

  open(): Promise<OpenDatabase> {
    return (this.opening ??= (async () => {
      const packages = 'bullmq @electric-sql/pglite';
      const { openPglite } = await loadOptionalPeer('resilience.jobs', packages, () => import('./open-pglite.js'));
      const database = await openPglite(this.dataDir);
      this.tidying = setInterval(() => void this.tidy(), TIDY_EVERY_MS).unref();
      return database;
    })());
  }

  query<Row>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }> {
    return this.inTurn('public', (database) => database.query<Row>(sql, params));
  }

  transaction<T>(work: (tx: EmbeddedQueryable) => Promise<T>): Promise<T> {
    const scope = { open: true };
    return this.inTurn('public', (database) =>
      database.transaction((tx) => this.inTransaction.run(scope, work, tx)).finally(() => (scope.open = false)),
    );
  }

  /** As much of a pg pool as BullMQ uses. Its own schema keeps its `job` and `event` apart from the app's. */
  pool(schema: string): object {
    const query = (sql: string, params?: unknown[]): Promise<unknown> =>
      this.inTurn(schema, (database) => database.query(sql, params));
    const connect = async (): Promise<object> => {
      const client = new EventEmitter();
      const notify = (channel: string, payload: string): void => void client.emit('notification', { channel, payload });
      return Object.assign(client, { query, release: (await this.open()).onNotification(notify) });
    };
    return Object.assign(new EventEmitter(), { query, connect, end: async () => {} });
  }

  /** PGlite has no background processes to reuse dead rows, update statistics or recycle its log. */
  async tidy(): Promise<void> {
    try {
      await this.query('VACUUM (ANALYZE)');
      await this.query('CHECKPOINT');
    } catch (error) {
      new Logger('Jobs').warn(`The embedded store could not be tidied: ${(error as Error).message}`);
    }
  }

  onApplicationShutdown(): Promise<void> {
    return (this.closing ??= this.lastTurn.then(async () => {
      const database = await this.opening?.catch(() => undefined);
      clearInterval(this.tidying);
      await database?.close();
    }));
  }

  private async inTurn<T>(schema: string, work: (database: OpenDatabase) => Promise<T>): Promise<T> {
    if (this.closing) throw new Error('The embedded store is closed.');
    if (this.inTransaction.getStore()?.open) {
      throw new Error(
        'The embedded store has one connection, and this would wait for the transaction that it is in. ' +
          "Use the transaction's own query, or pass it as the job's transaction.",
      );
    }
    const turn = this.lastTurn.then(async () => {
      const database = await this.open();
      // A query never leaves the thread, so a run of them would keep timers and requests waiting.
      await setImmediate();
      if (this.schema !== schema) await database.query(`SET search_path TO ${schema}`);
      this.schema = schema;
      return work(database);
    });
    this.lastTurn = turn.catch(() => {});
    return turn;
  }
}
