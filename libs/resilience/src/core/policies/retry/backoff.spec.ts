import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { retrying, throwing } from '../../../../../../test/support/harness.js';
import { backoff } from './backoff.js';

const spring = JSON.parse(readFileSync(new URL('fixtures/backoff-table.json', import.meta.url), 'utf8'));
const HIGHEST_DRAW = 1 - 2 ** -40;

async function waitsAt(options, draw) {
  const { times } = await retrying({ ...options, random: () => draw }, throwing('down'));
  return times.slice(1).map((time, index) => time - times[index]);
}

it.each<any>(spring)('waits as Spring does with $options', async ({ options, waits }) => {
  expect(await waitsAt(options, 0)).toEqual(waits.map(([least]) => least));
  expect(await waitsAt(options, HIGHEST_DRAW)).toEqual(waits.map(([, greatest]) => greatest));
});

it('spreads a share evenly both ways, and keeps the waits spread at the cap', async () => {
  const options = { multiplier: 2, maxDelay: 3000, jitter: '20%' };
  expect(await waitsAt(options, 0)).toEqual([800, 1600, 2400]);
  expect(await waitsAt(options, 0.5)).toEqual([1000, 2000, 2700]);
  expect(await waitsAt(options, HIGHEST_DRAW)).toEqual([1199, 2399, 2999]);
});

it('keeps a wait with a share in whole milliseconds', async () => {
  expect(await waitsAt({ maxRetries: 1, delay: 333, jitter: '20%' }, 0)).toEqual([267]);
});

it('stays finite, and quick to work out, however many retries came before', () => {
  expect(backoff({ delay: 1000, multiplier: 10, jitter: 0 }, 1e15, 0.5)).toBe(Number.MAX_SAFE_INTEGER);
});
