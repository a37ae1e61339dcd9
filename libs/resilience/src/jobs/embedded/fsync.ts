import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { propertyOf } from '../../core/failure/causes.js';

/** What Windows and some file systems say when they cannot sync a folder. */
const CANNOT_SYNC_FOLDERS = new Set<unknown>(['EPERM', 'EINVAL', 'EBADF']);

/** Waits until an open file, or the names in an open folder, are on the disk. */
export function syncFile(descriptor: number): void {
  try {
    fs.fsyncSync(descriptor);
  } catch (error) {
    const isUnsupported = CANNOT_SYNC_FOLDERS.has(propertyOf(error, 'code')) && fs.fstatSync(descriptor).isDirectory();
    if (!isUnsupported) throw error;
  }
}

/** Syncs a folder and all that is in it. */
export function syncTree(folder: string): void {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) syncTree(path);
    else syncPath(path, 'r+');
  }
  syncPath(folder, 'r');
}

/** Syncs the folders that lead to a path, as far up as we may write, since we may have created any of those. */
export function syncAncestors(path: string): void {
  const parent = dirname(path);
  if (parent === path || !mayReadAndWrite(parent)) return;
  syncPath(parent, 'r');
  syncAncestors(parent);
}

function syncPath(path: string, flags: 'r' | 'r+'): void {
  const descriptor = fs.openSync(path, flags);
  try {
    syncFile(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function mayReadAndWrite(path: string): boolean {
  try {
    fs.accessSync(path, fs.constants.R_OK | fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
