import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdir, rm, symlink } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const IN_USE = 'It is locked: another process is using it. Stop that one, or use another folder or a server.';

/**
 * Holds a folder by listening on a socket in it, which the system closes the moment the process ends, however
 * it ends. Each contender listens first and looks for others second, so two can never both find nobody.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const own = `lock-${randomBytes(4).toString('hex')}.sock`;
  const server = createServer((socket) => socket.destroy()).unref();
  const unlock = (): Promise<void> => rm(join(folder, own), { force: true }).finally(() => server.close());
  // A socket's whole path must fit in about 100 bytes, so a deep folder is reached through a link.
  const near = Buffer.byteLength(folder) > 80 ? join(tmpdir(), own) : folder;
  if (near !== folder) await symlink(folder, near, 'junction');
  try {
    // Windows has no sockets in folders, but lets only one process have a pipe's name.
    const path = process.platform === 'win32' ? join('\\\\?\\pipe', folder) : join(near, own);
    await once(server.listen({ path, writableAll: true, exclusive: true }), 'listening');
    for (const name of (await readdir(folder)).filter((name) => name !== own && /^lock-\w+\.sock$/.test(name))) {
      if (await isListening(join(near, name))) throw new Error(IN_USE);
      await rm(join(folder, name), { force: true });
    }
    return unlock;
  } catch (error) {
    await unlock();
    throw error;
  } finally {
    if (near !== folder) await rm(near);
  }
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(Boolean(socket.destroy())));
    socket.on('error', ({ code }: NodeJS.ErrnoException) => resolve(code !== 'ECONNREFUSED' && code !== 'ENOENT'));
  });
}
