import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { PGlite, Transaction } from '@electric-sql/pglite';
import { Logger } from '@nestjs/common';
import { loadOptionalPeer } from '../../nest/optional-peer.js';
import { EmbeddedStore } from '../api/embedded-store.js';
import { lockFolder } from './folder-lock.js';

const WOULD_DEADLOCK = 'The embedded store has one connection, so this would wait for the transaction that it is in.';

/** PGlite's one connection, shared in turns by the app and BullMQ. It opens when it is first needed. */
export class PgliteStore extends EmbeddedStore {
  private readonly inTransaction = new AsyncLocalStorage<{ open: boolean }>();
  private opening: Promise<PGlite> | undefined;
  private unlock: (() => Promise<void>) | undefined;
  private tidying: NodeJS.Timeout | undefined;
  private lastTurn: Promise<unknown> = Promise.resolve();
  private schema = '';

  constructor(private readonly dataDir: string) {
    super();
  }

  query<Row>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }> {
    return this.inTurn('public', (database) => run(database, sql, params));
  }

  transaction<T>(work: (tx: Pick<EmbeddedStore, 'query'>) => Promise<T>): Promise<T> {
    const scope = { open: true };
    const inScope = (tx: Transaction): Promise<T> =>
      this.inTransaction.run(scope, work, { query: (sql, params) => run(tx, sql, params) });
    return this.inTurn('public', (database) => database.transaction(inScope).finally(() => (scope.open = false)));
  }

  /** As much of a pg pool as BullMQ uses. Its own schema keeps its `job` and `event` apart from the app's. */
  async pool(schema: string): Promise<object> {
    const client = new EventEmitter();
    const database = await this.open();
    database.onNotification((channel, payload) => client.emit('notification', { channel, payload }));
    const query = (sql: string, params?: unknown[]): Promise<unknown> =>
      this.inTurn(schema, () => run(database, sql, params));
    return Object.assign(client, { query, connect: async () => client, release() {}, async end() {} });
  }

  async onApplicationShutdown(): Promise<void> {
    await this.lastTurn;
    const database = await this.opening?.catch(() => undefined);
    clearInterval(this.tidying);
    if (database?.ready) await database.close().finally(this.unlock);
  }

  /** PGlite has no background processes to reuse dead rows, update statistics or recycle its log. */
  async tidy(): Promise<void> {
    const warn = ({ message }: Error): void => new Logger('Jobs').warn(`Cannot tidy the embedded store: ${message}`);
    await Promise.all([this.query('VACUUM (ANALYZE)'), this.query('CHECKPOINT')]).catch(warn);
  }

  private async inTurn<T>(schema: string, work: (database: PGlite) => Promise<T>): Promise<T> {
    if (this.inTransaction.getStore()?.open) throw new Error(`${WOULD_DEADLOCK} Use the transaction itself.`);
    const turn = this.lastTurn.then(async () => {
      // A query never leaves the thread, so a run of them would keep timers and requests waiting.
      const database = await setImmediate(await this.open());
      if (this.schema !== schema) await database.exec(`SET search_path TO ${schema}`);
      this.schema = schema;
      return work(database);
    });
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  private open(): Promise<PGlite> {
    const start = async (): Promise<PGlite> => {
      const packages = 'bullmq @electric-sql/pglite';
      const { PGlite } = await loadOptionalPeer('resilience.jobs', packages, () => import('@electric-sql/pglite'));
      return this.start(PGlite, resolve(this.dataDir)).catch(async (cause) => {
        await this.unlock?.();
        throw new Error(`resilience.jobs.data-dir: cannot open ${this.dataDir}. ${cause.message}`, { cause });
      });
    };
    return (this.opening ??= start());
  }

  private async start(Database: typeof PGlite, folder: string): Promise<PGlite> {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    this.unlock = await lockFolder(folder);
    const [files, draft] = [resolve(folder, 'pglite'), resolve(folder, 'pglite.new')];
    if (!existsSync(files)) {
      // Under another name until it is whole, so that a first start that is cut short leaves nothing broken.
      new Logger('Jobs').log(`Creating the embedded store in ${files}; this takes a few seconds, once`);
      await rm(draft, { recursive: true, force: true });
      await (await Database.create(draft)).close();
      await rename(draft, files);
    }
    const database = await Database.create(files);
    // Before anything else can query, since a migration is a transaction of many statements.
    await (await import('bullmq')).runMigrations({ query: (sql, params) => run(database, sql, params) });
    this.tidying = setInterval(() => void this.tidy(), 60_000).unref();
    return database;
  }
}

async function run<Row>(
  on: PGlite | Transaction,
  sql: string,
  params: readonly unknown[] = [],
): Promise<{ rows: Row[] }> {
  if (params.length > 0) return on.query<Row>(sql, [...params]);
  return ((await on.exec(sql)).at(-1) ?? { rows: [] }) as { rows: Row[] };
}
