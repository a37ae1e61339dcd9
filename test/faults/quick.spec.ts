import { expect, it, jest } from '@jest/globals';
import { describeWith } from '../support/needs.js';
import { LONG_TEST_MS } from '../support/servers.mjs';
import { runCell } from './cell.mjs';
import { FAULTS } from './faults.mjs';

jest.setTimeout(LONG_TEST_MS);

const cells = FAULTS.flatMap((fault: any) => (fault.quick ?? []).map((store) => [fault.name, store, fault]));

// The cells mostly wait, so they run together. `npm run test:faults` runs the whole matrix.
describeWith(
  ['postgres', 'redis', 'prlimit'],
  'no job is lost or repeated, work resumes and the gauges stay true',
  () => {
    const runs = new Map();
    const runAll = () => {
      for (const cell of cells)
        runs.set(
          cell,
          runCell(cell[2], cell[1]).catch((error) => error),
        );
    };

    for (const cell of cells) {
      it(`${cell[0]}: ${cell[1]}`, async () => {
        if (runs.size === 0) runAll();

        expect(await runs.get(cell)).toEqual({ resumedMs: expect.any(Number), jobs: expect.any(Number) });
      });
    }
  },
);
