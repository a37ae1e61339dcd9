import { ServiceUnavailableException } from '@nestjs/common';
import { classify } from 'nestjs-resilience-starter';
import { migrate } from './migrations.js';
import type { Queryable, Store } from './store.js';

/** The store with its tables in place. It may come up after the clinic, so migrating waits for first use. */
export class Database implements Store {
  private migration?: Promise<void>;

  constructor(private readonly store: Store) {}

  migrated(): Promise<void> {
    return (this.migration ??= migrate(this.store).catch((error: unknown) => {
      this.migration = undefined;
      throw error;
    }));
  }

  query<Row>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }> {
    return this.use(() => this.store.query<Row>(sql, params));
  }

  transaction<Result>(work: (transaction: Queryable) => Promise<Result>): Promise<Result> {
    return this.use(() => this.store.transaction(work));
  }

  private async use<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      await this.migrated();
      return await work();
    } catch (cause) {
      if (!classify(cause).transient) throw cause;
      throw new ServiceUnavailableException('The database is unavailable.', { cause });
    }
  }
}
