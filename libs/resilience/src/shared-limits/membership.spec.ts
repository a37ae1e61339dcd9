import { expect, it } from '@jest/globals';
import { Membership } from './membership.js';

function viewOfB() {
  const view = new Membership('b', 5);
  function hear(heardAt: Record<string, number>) {
    view.update(new Map(Object.entries(heardAt)));
    return { replicas: view.replicas, present: view.present, rank: view.rank };
  }
  return { view, hear };
}

it('counts a silent replica as spending its share, until the store forgets it', () => {
  const { hear } = viewOfB();
  expect(hear({ c: 900, b: 1000, a: 500 })).toEqual({ replicas: 3, present: 3, rank: 1 });
  expect(hear({ c: 4900, b: 5000, a: 500 })).toEqual({ replicas: 3, present: 2, rank: 1 });
  expect(hear({ c: 30_900, b: 31_000 })).toMatchObject({ replicas: 2, rank: 0 });
  expect(hear({ c: 31_900, b: 32_000 })).toEqual({ replicas: 2, present: 2, rank: 0 });
});

it('after an outage, counts as present only those who have been back for a heartbeat', () => {
  const { view, hear } = viewOfB();
  hear({ a: 900, b: 1000 });
  view.noteOutage();
  expect(hear({ a: 900, b: 2000 })).toMatchObject({ replicas: 2, present: 1 });
  expect(hear({ a: 2500, b: 3000 })).toMatchObject({ replicas: 2, present: 1 });
  expect(hear({ a: 3500, b: 4000 })).toMatchObject({ replicas: 2, present: 2 });
});

it('gives the others time to find a store that came back empty', () => {
  const { view, hear } = viewOfB();
  hear({ a: 900, b: 1000, c: 800 });
  view.noteOutage();
  expect(hear({ b: 9000 })).toEqual({ replicas: 3, present: 1, rank: 1 });
  expect(hear({ b: 19_000 })).toEqual({ replicas: 1, present: 1, rank: 0 });
});
