import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it, jest } from '@jest/globals';
import { LONG_TEST_MS } from '../support/servers.mjs';
import { STORES } from './harness.js';

jest.setTimeout(LONG_TEST_MS);

for (const name of ['PostgreSQL', 'Redis'] as const) {
  STORES[name].describe(`twenty lanes on ${name}`, () => {
    it('run and stop with no warning from Node', async () => {
      const { url } = await STORES[name].start();

      const output = await promisify(execFile)(process.execPath, ['test/jobs/fixtures/twenty-lanes.mjs', url]);

      expect(output).toEqual({ stdout: '20\n', stderr: '' });
    });
  });
}
