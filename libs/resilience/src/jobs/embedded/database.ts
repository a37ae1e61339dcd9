import type { PGlite, Transaction } from '@electric-sql/pglite';
import { propertyOf } from '../../core/failure/causes.js';
import { requirePackage } from '../../packages/optional-packages.js';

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
  onCrash: ((error: Error) => void) | undefined;
  private searchPath = '';

  private constructor(readonly pglite: PGlite) {}

  static async open(files: string): Promise<Database> {
    const { PGlite } = requirePackage('@electric-sql/pglite');
    // Its types for `require` and for `import` are two copies, which count as different.
    const database = new Database(new PGlite(files) as unknown as PGlite);
    try {
      await database.pglite.waitReady;
    } catch (error) {
      database.closeFiles();
      throw error;
    }
    database.guardAgainstCrashes();
    return database;
  }

  query<Row>(sql: string, params?: readonly unknown[]): Promise<{ rows: Row[] }> {
    return run(this.pglite, sql, params);
  }

  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T> {
    return this.pglite.transaction((transaction) => work({ query: (sql, params) => run(transaction, sql, params) }));
  }

  async useSchema(schema: string): Promise<void> {
    if (this.searchPath === schema) return;
    await this.pglite.exec(`SET search_path TO "${schema}"`);
    this.searchPath = schema;
  }

  async close(): Promise<void> {
    if (!this.crash) await this.pglite.close();
  }

  /** Every statement passes through `execProtocolStream`, PGlite's own ROLLBACK too. */
  private guardAgainstCrashes(): void {
    const send = this.pglite.execProtocolStream.bind(this.pglite);
    let aborted = false;
    Object.assign(this.pglite.Module, { onAbort: () => (aborted = true) });

    this.pglite.execProtocolStream = async (message, options) => {
      if (this.crash) throw this.crash;
      try {
        const answer = await send(message, options);
        if (aborted) throw new Error('PostgreSQL aborted');
        return answer;
      } catch (error) {
        const isFatal = aborted || propertyOf(error, 'severity') === 'FATAL';
        throw isFatal ? this.crashed(error as Error) : error;
      }
    };
  }

  private crashed(cause: Error): Error {
    this.crash = new Error(`The embedded store has stopped: ${cause.message}`, { cause });
    this.closeFiles();
    this.onCrash?.(this.crash);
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
