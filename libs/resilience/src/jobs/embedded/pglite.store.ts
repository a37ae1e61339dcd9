import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { checkPackages, requirePackage } from '../../packages/optional-packages.js';
import { Mutex } from '../../stores/locks.js';
import { PACKAGES } from '../stores/store-driver.js';
import { EmbeddedStore } from '../api/job-scheduler.js';
import { JOBS_CHANNEL } from '../bullmq/internals/sql-jobs.js';
import { logger } from '../logger.js';
import { DataFolder } from './data-folder.js';
import { Database } from './internals/database.js';

const APP_SCHEMA = 'public';
const VACUUM_EVERY_MS = 60_000;
/** Opening holds up the event loop for a second or two. */
const REOPEN_EVERY_MS = 10_000;

export class WouldDeadlockError extends Error {
  constructor() {
    super(
      'The embedded store has one connection, so this would wait for the transaction that it is in. ' +
        'Use the transaction itself.',
    );
  }
}

/** PGlite's one connection, shared by the app and BullMQ. After a crash it is opened again. */
export class PgliteStore extends EmbeddedStore {
  /** What to call when a queue has a new job. */
  readonly wakeUps = new Map<string, () => unknown>();
  readonly folder: DataFolder;
  private readonly jobsSchema: string;
  private readonly currentTransaction = new AsyncLocalStorage<{ isOpen: boolean }>();
  private readonly mutex = new Mutex();
  private opening: Promise<void> | undefined;
  private database: Database | undefined;
  private reopenedAt = -Infinity;
  private vacuumTimer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor({ dataDir, schema }: { dataDir: string; schema: string }) {
    super();
    checkPackages('resilience.jobs', PACKAGES.embedded);
    this.folder = new DataFolder(dataDir);
    this.jobsSchema = schema;
  }

  query<Row>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }> {
    return this.withConnection(APP_SCHEMA, (database) => database.query(sql, params));
  }

  transaction<T>(work: (tx: Pick<EmbeddedStore, 'query'>) => Promise<T>): Promise<T> {
    const scope = { isOpen: true };
    return this.withConnection(APP_SCHEMA, async (database) => {
      try {
        return await database.transaction((tx) => this.currentTransaction.run(scope, work, tx));
      } finally {
        scope.isOpen = false;
      }
    });
  }

  /** In a schema of their own, BullMQ's `job` and `event` are apart from the app's tables. */
  queryJobs<Row>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }> {
    return this.withConnection(this.jobsSchema, (database) => database.query(sql, params));
  }

  private open(): Promise<void> {
    this.opening ??= this.start().catch(async (cause: Error) => {
      await this.folder.release();
      throw new Error(`resilience.jobs.data-dir: cannot open ${this.folder.asConfigured}. ${cause.message}`, { cause });
    });
    return this.opening;
  }

  /** PGlite has no background processes to reuse dead rows, update statistics or recycle its log. */
  async vacuum(): Promise<void> {
    try {
      await this.folder.requireRoomForJobs();
      await this.query('VACUUM (ANALYZE)');
      await this.query('CHECKPOINT');
    } catch (error) {
      if (!this.closed) logger.warn(`Cannot vacuum the embedded store: ${(error as Error).message}`);
    }
  }

  async onApplicationShutdown(): Promise<void> {
    await this.mutex.run(() => {});
    await this.opening?.catch(() => {});
    if (this.closed) return;
    this.closed = true;
    clearInterval(this.vacuumTimer);
    try {
      await this.database?.close();
    } finally {
      await this.folder.release();
    }
  }

  private async withConnection<T>(schema: string, work: (database: Database) => Promise<T>): Promise<T> {
    if (this.currentTransaction.getStore()?.isOpen) throw new WouldDeadlockError();
    return this.mutex.run(async () => {
      await this.open();
      // A query never leaves the thread, so a run of them would keep timers and requests waiting.
      await setImmediate();
      if (this.closed) throw new Error('The app has shut down');
      if (this.database!.crash) await this.reopen(this.database!.crash);
      // A plan that BullMQ's functions made for a small table must not read all of it once it has grown.
      await this.database!.useSettings(
        `SET search_path TO "${schema}"; SET enable_seqscan TO ${schema === APP_SCHEMA}`,
      );
      return work(this.database!);
    });
  }

  private async start(): Promise<void> {
    await this.folder.take();
    const database = await this.openDatabase();
    // Before anything else can query, since a migration is a transaction of many statements.
    await requirePackage('bullmq').runMigrations(database, this.jobsSchema);
    this.vacuumTimer = setInterval(() => void this.vacuum(), VACUUM_EVERY_MS).unref();
  }

  /** PostgreSQL replays its log as it opens, so nothing that was committed is lost. */
  private async reopen(crash: Error): Promise<void> {
    await this.folder.requireRoomForTheLog();
    if (performance.now() - this.reopenedAt < REOPEN_EVERY_MS) throw crash;
    this.reopenedAt = performance.now();
    await this.openDatabase();
    logger.log('The embedded store is open again');
  }

  private async openDatabase(): Promise<Database> {
    const database = await Database.open(this.folder.files);
    await database.pglite.listen(JOBS_CHANNEL, (queue) => this.wakeUps.get(queue)?.());
    this.database = database;
    return database;
  }
}
