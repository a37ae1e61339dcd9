import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdir, rm, symlink } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const LOCK_NAME = /^lock-\w+\.sock$/;
/** A socket's whole path must fit in 104 bytes on macOS. */
const LONGEST_FOLDER = 80;

/**
 * Holds a folder by listening on a socket in it, which the system closes the moment the process ends, however
 * it ends. Each contender listens first and looks for others second, so two can never both find nobody.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const own = `lock-${randomBytes(4).toString('hex')}.sock`;
  const server = createServer((socket) => socket.destroy()).unref();
  const unlock = async (): Promise<void> => {
    server.close();
    await rm(join(folder, own), { force: true });
  };
  const alone = await viaShortPath(folder, async (path) => {
    server.listen({
      path: process.platform === 'win32' ? pipeFor(folder) : join(path, own),
      writableAll: true,
      exclusive: true,
    });
    try {
      await once(server, 'listening');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
      throw error;
    }
    for (const name of await readdir(folder)) {
      if (name === own || !LOCK_NAME.test(name)) continue;
      if (await isListening(join(path, name))) return false;
      await rm(join(folder, name), { force: true });
    }
    return true;
  });
  if (alone) return unlock;
  await unlock();
  throw new Error(
    `The embedded job store in ${folder} is locked: another process is using it. Stop that one, ` +
      'or set resilience.jobs.data-dir to another folder. Processes that share jobs need PostgreSQL or Redis.',
  );
}

/** Windows has no sockets in folders, but lets only one process have a pipe's name. */
function pipeFor(folder: string): string {
  return String.raw`\\.\pipe\resilience-jobs-` + createHash('sha256').update(folder.toLowerCase()).digest('hex');
}

async function viaShortPath<T>(folder: string, work: (path: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(folder) <= LONGEST_FOLDER) return work(folder);
  const link = join(tmpdir(), `jobs-${randomBytes(6).toString('hex')}`);
  await symlink(folder, link, 'junction');
  return work(link).finally(() => rm(link));
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '');
  } finally {
    socket.destroy();
  }
}
