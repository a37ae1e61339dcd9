import { Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Pool } from 'pg';
import type { Queryable, Store } from './store.js';

export class PostgresStore extends Pool implements Store, OnApplicationShutdown {
  constructor(connectionString: string) {
    // Without `min`, pg drops the warmed connections again after 10 s.
    super({ connectionString, application_name: 'clinic', min: 5, connectionTimeoutMillis: 3000 });
    // A lost connection is an `error` event, and one that nobody listens for ends the process.
    this.on('error', (error) => Logger.warn(`Lost an idle connection: ${error.message}`, 'PostgresStore'));
    this.on('connect', (client) => client.on('error', () => {}));
  }

  async transaction<Result>(work: (transaction: Queryable) => Promise<Result>): Promise<Result> {
    const client = await this.connect();
    try {
      await client.query('BEGIN');
      const result = await work(client);
      await client.query('COMMIT');
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }

  /** Not `onModuleDestroy`: requests and jobs are still running then. */
  async onApplicationShutdown(): Promise<void> {
    await this.end();
  }
}
