import { join } from 'node:path';
import { run } from './run-command.mjs';

/** The last major release of pnpm that runs on Node 20. */
const PNPM = 'pnpm@10';
const QUIET = ['--no-audit', '--no-fund'];

/** Each gives `add(folder, packages)`, which installs as a user would, and fails when peers are in conflict. */
export const PACKAGE_MANAGERS = {
  async npm() {
    return async (folder, packages) => {
      const { stderr } = await run(folder, 'npm', 'install', ...QUIET, ...packages);
      if (stderr.includes('ERESOLVE')) throw new Error(`npm overrode a peer's range:\n${stderr}`);
    };
  },

  async pnpm(scratch) {
    const home = join(scratch, 'pnpm');
    await run(scratch, 'npm', 'install', ...QUIET, '--prefix', home, PNPM);
    const pnpm = join(home, 'node_modules/.bin/pnpm');
    const options = ['--strict-peer-dependencies', '--loglevel=warn', `--store-dir=${join(home, 'store')}`];
    return async (folder, packages) => {
      // pnpm builds a package from git only when that very commit is allowed.
      const fromGit = packages.filter((source) => source.startsWith('git+'));
      const allowed = fromGit.map((source) => `--allow-build=nestjs-resilience-starter@${source}`);
      await run(folder, pnpm, packages.length > 0 ? 'add' : 'install', ...options, ...allowed, ...packages);
    };
  },
};
