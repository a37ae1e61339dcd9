import { expect, it } from '@jest/globals';
import { loadConfig } from './load-config.js';

const read = (loadShedding, env = {}) => loadConfig({ config: { loadShedding }, env }).settings.loadShedding;

it('is off, with no paths, until it is set', () => {
  expect(read(undefined)).toEqual({ enabled: false, exempt: [], lowPriority: [] });
});

it('reads paths from a list, from one path, and from a variable', () => {
  expect(read({ exempt: ['/admin', '/hooks'], 'low-priority': '/reports' })).toMatchObject({
    exempt: ['/admin', '/hooks'],
    lowPriority: ['/reports'],
  });
  const env = { RESILIENCE_LOAD_SHEDDING_LOW_PRIORITY: '/reports, /search' };
  expect(read({ exempt: [] }, env)).toMatchObject({ exempt: [], lowPriority: ['/reports', '/search'] });
});

it.each([
  ['admin', '"admin"'],
  ['/admin/*', '"/admin/*"'],
  ['/users/:id', '"/users/:id"'],
  [{ path: '/admin' }, 'an entry'],
])('names the entry %j, which is no path', (entry, shown) => {
  expect(() => read({ exempt: ['/hooks', entry] })).toThrow(`exempt has ${shown}, which is not a path that begins`);
});
