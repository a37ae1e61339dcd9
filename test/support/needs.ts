/* oxlint-disable jest/valid-describe-callback, jest/expect-expect, jest/no-disabled-tests */
import { afterAll, describe, it } from '@jest/globals';
import { closeServers, findProgram } from './servers.mjs';

const NEEDS = {
  postgres: { program: 'initdb', debianPackage: 'postgresql' },
  redis: { program: 'redis-server', debianPackage: 'redis-server' },
  mariadb: { program: 'mariadbd', debianPackage: 'mariadb-server' },
  pgbouncer: { program: 'pgbouncer', debianPackage: 'pgbouncer' },
  mongodb: { program: 'mongod', condaPackage: 'mongodb' },
  prlimit: { program: 'prlimit', debianPackage: 'util-linux' },
  promtool: { program: 'promtool', debianPackage: 'prometheus' },
  prometheus: { program: 'prometheus', debianPackage: 'prometheus' },
  chromium: { program: 'chromium', debianPackage: 'chromium' },
};

type Need = keyof typeof NEEDS;

// Whatever a test file leaves running ends with it.
afterAll(closeServers);

function howToInstall({ debianPackage, condaPackage }: any): string {
  return debianPackage ? `on Debian: apt-get install ${debianPackage}` : `from conda-forge: ${condaPackage}`;
}

/** `describe` for tests that need a program. Without it they are skipped by name, or fail when CI is set. */
export function describeWith(needs: Need | Need[], title: string, tests: () => void): void {
  const missing = [needs]
    .flat()
    .map((need) => NEEDS[need])
    .filter(({ program }) => !findProgram(program));
  if (missing.length === 0) return describe(title, tests);

  const programs = missing.map(({ program }) => program).join(' and ');
  const advice = `needs ${programs} on the PATH (${missing.map(howToInstall).join('; ')})`;
  if (process.env.CI) {
    it(title, () => Promise.reject(new Error(`"${title}" ${advice}`)));
  } else {
    // Jest's summary counts skipped tests without naming them.
    process.stderr.write(`Skipped "${title}": it ${advice}\n`);
    describe.skip(`${title}: ${advice}`, tests);
  }
}
