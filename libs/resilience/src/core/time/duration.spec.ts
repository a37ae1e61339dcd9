import { expect, it } from '@jest/globals';
import { formatDuration, parseDuration } from './duration.js';

it.each([
  [0, 0],
  [1.5, 1.5],
  [Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER],
  ['250', 250],
  ['500ms', 500],
  ['2s', 2000],
  [' 2 S ', 2000],
  ['1.1s', 1100],
  ['1.25s', 1250],
  ['1m', 60_000],
  ['1h', 3_600_000],
  ['30d', 2_592_000_000],
  ['PT5S', 5000],
  ['pt0.5s', 500],
  ['PT15M', 900_000],
  ['P1D', 86_400_000],
  ['P1DT2H3M4S', 93_784_000],
])('%p is %p ms', (value, ms) => {
  expect(parseDuration(value)).toBe(ms);
});

it.each(
  [
    -1,
    NaN,
    Infinity,
    2 ** 53,
    '',
    's',
    '-1s',
    '1,5s',
    '1s ago',
    'in 1s',
    '1w',
    'P',
    'PT',
    'P1M',
    'xPT5S',
    'PT5Sx',
    null,
    true,
    [5],
  ].map((value) => [value]),
)('%p is no duration', (value) => {
  expect(parseDuration(value)).toBeUndefined();
});

it.each([
  [0, '0ms'],
  [0.5, '0.5ms'],
  [999, '999ms'],
  [1000, '1s'],
  [1234, '1.23s'],
  [120_000, '2m'],
  [5_400_000, '1.5h'],
  [86_400_000, '1d'],
])('%p ms is shown as %s', (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});
