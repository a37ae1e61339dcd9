import { Module } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { WarmupRegistry } from 'nestjs-resilience-starter';
import { EmbeddedStore } from 'nestjs-resilience-starter/jobs';
import { Database } from './database.js';
import { PostgresStore } from './postgres.store.js';

@Module({
  providers: [
    {
      // A pg pool among the providers is found and warmed.
      provide: PostgresStore,
      inject: [ConfigService, EmbeddedStore],
      useFactory: (config: ConfigService, embedded?: EmbeddedStore) =>
        embedded ? undefined : new PostgresStore(config.getOrThrow('app.database-url')),
    },
    {
      provide: Database,
      inject: [PostgresStore, EmbeddedStore],
      useFactory: (postgres: PostgresStore, embedded?: EmbeddedStore) => new Database(embedded ?? postgres),
    },
  ],
  exports: [Database],
})
export class DatabaseModule {
  constructor(warmup: WarmupRegistry, database: Database) {
    // Warmup keeps trying in the background, and holds readiness back until the tables are there.
    warmup.add('migrations', () => database.migrated());
  }
}
