import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';

/** Packs `paths`, which are relative to `folder`. A database's files repeat each other, hence xz's largest window. */
export function pack(archive, folder, paths) {
  const env = { ...process.env, XZ_OPT: '-9e' };
  execFileSync('tar', ['-cJf', archive, '-C', folder, '--owner=0', '--group=0', ...paths], { env });
}

export function unpack(archive, folder) {
  mkdirSync(folder, { recursive: true });
  execFileSync('tar', ['-xJf', archive, '-C', folder]);
}
