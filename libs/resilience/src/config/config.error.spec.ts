import { inspect } from 'node:util';
import { expect, it } from '@jest/globals';
import { ResilienceConfigError } from './config.error.js';

it('shows each mistake once when it is logged', () => {
  const problems = [{ source: 'application.yaml:5', message: 'is wrong' }];
  const error = new ResilienceConfigError(problems);
  expect(inspect(error).match(/is wrong/g)).toHaveLength(1);
  expect(error.problems).toEqual(problems);
});
