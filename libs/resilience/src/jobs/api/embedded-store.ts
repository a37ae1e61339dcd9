/** The embedded database, for the app's own tables. It is injected as undefined unless `jobs.url` is `embedded`. */
export abstract class EmbeddedStore {
  /** Runs one statement with `$1` parameters, or several without any. */
  abstract query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }>;
  /** Commits when `work` resolves and rolls back when it throws. `tx` serves as a job's `transaction`. */
  abstract transaction<T>(work: (tx: Pick<EmbeddedStore, 'query'>) => Promise<T>): Promise<T>;
}
