import type { Extension, PGlite, Transaction } from '@electric-sql/pglite';
import { propertyOf } from '../../../core/failure/causes.js';
import { requirePackage } from '../../../packages/optional-packages.js';
import { syncFile } from '../fsync.js';

/** The part of Emscripten's bridge to `node:fs` that we use. Each run of PGlite has its own. */
interface NodeFileSystem {
  stream_ops: { fsync?(stream: { nfd: number }): void };
  tryFSOperation(operation: () => void): void;
}

/** Commits a record to the log, and changes no table. */
const EMPTY_COMMIT = "SELECT pg_logical_emit_message(true, '', '')";

export interface Queryable {
  query<Row>(sql: string, params?: readonly unknown[]): Promise<{ rows: Row[] }>;
}

/**
 * One run of PGlite. When PostgreSQL crashes in it, as on a full disk, PGlite goes on taking statements: it answers
 * some with no rows, and loops for ever on others, which freezes the process. So after a crash nothing reaches it.
 */
export class Database implements Queryable {
  /** Why it crashed. It then serves for nothing more, and its files must be opened anew. */
  crash: Error | undefined;
  readonly pglite: PGlite;
  private settings = '';
  private hasAborted = false;
  private syncs = 0;
  private messages = 0;

  private constructor(files: string) {
    const { PGlite } = requirePackage('@electric-sql/pglite');
    // -F turns syncing off, and PGlite's fdatasync does nothing.
    const startParams = [...PGlite.defaultStartParams.filter((param) => param !== '-F'), '-c', 'wal_sync_method=fsync'];
    // Its types for `require` and for `import` are two copies, which count as different.
    const options = { startParams, extensions: { hooks: this.hooks() as never } };
    this.pglite = new PGlite(files, options) as unknown as PGlite;
  }

  static async open(files: string): Promise<Database> {
    const database = new Database(files);
    try {
      await database.pglite.waitReady;
      database.guardAgainstCrashes();
      await database.checkHooks();
    } catch (error) {
      database.closeFiles();
      throw error;
    }
    return database;
  }

  query<Row>(sql: string, params?: readonly unknown[]): Promise<{ rows: Row[] }> {
    return run(this.pglite, sql, params);
  }

  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T> {
    return this.pglite.transaction((transaction) => work({ query: (sql, params) => run(transaction, sql, params) }));
  }

  async useSettings(sql: string): Promise<void> {
    if (this.settings === sql) return;
    await this.pglite.exec(sql);
    this.settings = sql;
  }

  async close(): Promise<void> {
    if (!this.crash) await this.pglite.close();
  }

  /** An extension is what may change Emscripten's options. PGlite's files have no `fsync`, and it reports success. */
  private hooks(): Extension {
    const addFsync = (module: object): void => {
      const files = (module as { NODEFS: NodeFileSystem }).NODEFS;
      files.stream_ops.fsync = ({ nfd }) => {
        files.tryFSOperation(() => syncFile(nfd));
        this.syncs++;
      };
    };
    const onAbort = (): void => void (this.hasAborted = true);
    return {
      name: 'hooks',
      setup: async (_, options) => ({ emscriptenOpts: { ...options, onAbort, preRun: [...options.preRun, addFsync] } }),
    };
  }

  /** Every statement passes through `execProtocolStream`, PGlite's own ROLLBACK too. */
  private guardAgainstCrashes(): void {
    const send = this.pglite.execProtocolStream.bind(this.pglite);
    this.pglite.execProtocolStream = async (message, options) => {
      if (this.crash) throw this.crash;
      this.messages++;
      try {
        const answer = await send(message, options);
        if (this.hasAborted) throw new Error('PostgreSQL aborted');
        return answer;
      } catch (error) {
        const isFatal = this.hasAborted || propertyOf(error, 'severity') === 'FATAL';
        throw isFatal ? this.crashed(error as Error) : error;
      }
    };
  }

  private async checkHooks(): Promise<void> {
    this.syncs = 0;
    await this.query(EMPTY_COMMIT);
    if (this.syncs > 0 && this.messages > 0) return;
    throw new Error('This version of @electric-sql/pglite cannot be made to keep its data safe. Install 0.6.4.');
  }

  private crashed(cause: Error): Error {
    this.crash = new Error(`The embedded store has stopped: ${cause.message}`, { cause });
    this.closeFiles();
    return this.crash;
  }

  /** PGlite's own `close` would run PostgreSQL's shutdown, which must not touch the files after a crash. */
  private closeFiles(): void {
    const files = this.pglite.Module?.FS as { streams?: unknown[]; close(stream: unknown): void } | undefined;
    for (const stream of files?.streams ?? []) {
      if (stream) files!.close(stream);
    }
  }
}

/** With parameters it is one statement. Without, it may be several, and the last gives the rows. */
async function run<Row>(
  on: PGlite | Transaction,
  sql: string,
  params: readonly unknown[] = [],
): Promise<{ rows: Row[] }> {
  if (params.length > 0) return on.query<Row>(sql, [...params]);
  const results = await on.exec(sql);
  return (results.at(-1) ?? { rows: [] }) as { rows: Row[] };
}
