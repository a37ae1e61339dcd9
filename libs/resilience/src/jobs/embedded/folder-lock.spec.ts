import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from '@jest/globals';
import { lockFolder } from './folder-lock.js';

const root = mkdtempSync(join(tmpdir(), 'lock-'));
afterAll(() => rmSync(root, { recursive: true }));

describe.each([
  ['short', 'a'],
  ['too long for a socket', 'long name é '.repeat(15)],
])('a folder whose path is %s', (_, name) => {
  const folder = join(root, name);
  mkdirSync(folder);

  it('has one holder at a time, and is left clean', async () => {
    const unlock = await lockFolder(folder);
    await expect(lockFolder(folder)).rejects.toThrow('another process is using it');
    await unlock();
    await (
      await lockFolder(folder)
    )();
    expect(readdirSync(folder)).toEqual([]);
  });

  it('is never given to two that ask at once', async () => {
    for (let round = 0; round < 20; round++) {
      const tries = await Promise.allSettled([1, 2, 3].map(() => lockFolder(folder)));
      const holders = tries.filter((one) => one.status === 'fulfilled');
      expect(holders.length).toBeLessThanOrEqual(1);
      await holders[0]?.value();
    }
  });
});
