import { existsSync } from 'node:fs';
import { mkdir, realpath, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PGlite, type Transaction } from '@electric-sql/pglite';
import { Logger } from '@nestjs/common';
import { type PgQueryable, runMigrations } from 'bullmq';
import type { EmbeddedQueryable } from '../../nest/job-tokens.js';
import { lockFolder } from './folder-lock.js';

export interface OpenDatabase extends EmbeddedQueryable {
  transaction<T>(work: (tx: EmbeddedQueryable) => Promise<T>): Promise<T>;
  onNotification(listener: (channel: string, payload: string) => void): () => void;
  close(): Promise<void>;
}

/** Locks the folder, which PGlite does not, and readies BullMQ's schema before anything else can query. */
export async function openPglite(dataDir: string): Promise<OpenDatabase> {
  let unlock: (() => Promise<void>) | undefined;
  try {
    await mkdir(dataDir, { recursive: true, mode: 0o700 });
    const folder = await realpath(dataDir);
    unlock = await lockFolder(folder);
    const files = join(folder, 'pglite');
    if (!existsSync(files)) await createDatabase(files);
    const database = await PGlite.create(files);
    await runMigrations(queryable(database) as PgQueryable);
    return {
      ...queryable(database),
      transaction: (work) => database.transaction((tx) => work(queryable(tx))),
      onNotification: (listener) => database.onNotification(listener),
      close: () => database.close().finally(unlock),
    };
  } catch (cause) {
    await unlock?.();
    throw new Error(`resilience.jobs.data-dir: cannot open ${dataDir}. ${(cause as Error).message}`, { cause });
  }
}

/** Under another name until it is whole, so that a first start that is cut short leaves nothing broken. */
async function createDatabase(files: string): Promise<void> {
  new Logger('Jobs').log(`Creating the embedded store in ${files}; this takes a few seconds, once`);
  const draft = `${files}.new`;
  await rm(draft, { recursive: true, force: true });
  await (await PGlite.create(draft)).close();
  await rename(draft, files);
}

function queryable(target: PGlite | Transaction): EmbeddedQueryable {
  return {
    async query<Row>(sql: string, params: unknown[] = []): Promise<{ rows: Row[] }> {
      if (params.length > 0) return target.query<Row>(sql, params);
      return ((await target.exec(sql)).at(-1) ?? { rows: [] }) as { rows: Row[] };
    },
  };
}
