import { existsSync } from 'node:fs';
import { mkdir, rename, rm, statfs } from 'node:fs/promises';
import { resolve } from 'node:path';
import { logger } from '../logger.js';
import { lockFolder } from './folder-lock.js';
import { syncAncestors, syncTree } from './fsync.js';
import { Database } from './internals/database.js';

const MEGABYTE = 2 ** 20;
/** For the largest job, in its table and in the log. */
const ROOM_FOR_JOBS = MEGABYTE;
/** PostgreSQL makes its log in files of 16 MB, and crashes when it cannot make the next. */
const ROOM_FOR_THE_LOG = 20 * MEGABYTE;

/** The folder of `jobs.data-dir`, which one process has at a time. */
export class DataFolder {
  private readonly path: string;
  private unlock: (() => Promise<void>) | undefined;

  constructor(readonly asConfigured: string) {
    this.path = resolve(asConfigured);
  }

  /** Where the database's files are. */
  get files(): string {
    return resolve(this.path, 'pglite');
  }

  /** Locks the folder, and creates the database unless it is there. */
  async take(): Promise<void> {
    await mkdir(this.path, { recursive: true, mode: 0o700 });
    this.unlock = await lockFolder(this.path);
    if (!existsSync(this.files)) await this.createDatabase();
  }

  async release(): Promise<void> {
    await this.unlock?.();
    this.unlock = undefined;
  }

  requireRoomForJobs(): Promise<void> {
    return this.requireRoom(ROOM_FOR_JOBS);
  }

  requireRoomForTheLog(): Promise<void> {
    return this.requireRoom(ROOM_FOR_THE_LOG);
  }

  private async requireRoom(bytes: number): Promise<void> {
    const { bavail: freeBlocks, bsize: blockSize } = await statfs(this.path);
    if (freeBlocks * blockSize >= bytes) return;
    const message = `The disk of resilience.jobs.data-dir is full. Free ${ROOM_FOR_THE_LOG / MEGABYTE} MB or more.`;
    throw Object.assign(new Error(message), { code: 'ENOSPC' });
  }

  /** Under another name until it is whole, so that a first start that is cut short leaves nothing broken. */
  private async createDatabase(): Promise<void> {
    const draft = `${this.files}.new`;
    logger.log(`Creating the embedded store in ${this.files}; this takes a few seconds, once`);
    await rm(draft, { recursive: true, force: true });
    const database = await Database.open(draft);
    await database.close();
    syncTree(draft);
    await rename(draft, this.files);
    syncAncestors(this.files);
  }
}
