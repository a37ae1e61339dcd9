import { expect, it } from '@jest/globals';
import { rankerFor } from './request-paths.js';

const rankOf = rankerFor({
  own: ['/metrics'],
  exempt: ['/admin/', '/reports/urgent', '/v1.0'],
  lowPriority: ['/reports'],
});

it.each([
  ['/metrics', 'exempt'],
  ['/metrics/?name=up', 'exempt'],
  ['/metrics/export', 'normal'],
  ['/admin', 'exempt'],
  ['/admin/users?page=2', 'exempt'],
  ['/administrators', 'normal'],
  ['/orders?next=/admin', 'normal'],
  ['/v1.0/orders', 'exempt'],
  ['/v1x0/orders', 'normal'],
  ['/reports?year=2025', 'low'],
  ['/REPORTS/7', 'low'],
  ['/reports/urgent/7', 'exempt'],
  ['*', 'normal'],
])('ranks %s as %s', (url, rank) => expect(rankOf(url)).toBe(rank));

it('takes / to mean every path, and no prefix to mean none', () => {
  expect(rankerFor({ own: [], exempt: [], lowPriority: ['/'] })('/orders')).toBe('low');
  expect(rankerFor({ own: [], exempt: [], lowPriority: [] })('/')).toBe('normal');
});
