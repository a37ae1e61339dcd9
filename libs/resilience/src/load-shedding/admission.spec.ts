import { describe, expect, it } from '@jest/globals';
import {
  arrivals,
  type Call,
  capacityOf,
  computeMs,
  type Mix,
  SimulatedServer,
  spreadOver,
  type Step,
} from '../../../../test/support/simulated-server.js';
import { MAX_WAITING } from './admission.js';

/** Each handler here computes for 4 ms in all. */
const CAPACITY = 250;
const HANDLERS: Record<string, Step[]> = {
  'computes at once': [{ compute: 4 }],
  'computes after an await': [{ wait: 2 }, { compute: 4 }],
  'computes and then waits long': [{ compute: 4 }, { wait: 200 }],
};
const steps = HANDLERS['computes after an await']!;

const SEEDS = [7919, 15_838, 23_757];
const route = (share: number, wait: number, compute: number) => ({ share, steps: [{ wait }, { compute }] });
const MIXES: Record<string, Mix> = {
  'one request in 100 computes for 200 ms': [route(0.99, 2, 4), route(0.01, 2, 200)],
  'such requests are half of the work': [route(0.99, 2, 2), route(0.01, 2, 200)],
  'routes cost 0.3, 4 and 30 ms': [route(0.6, 0, 0.3), route(0.3, 2, 4), route(0.1, 20, 30)],
};

const served = (calls: Call[]) => calls.filter(({ outcome }) => outcome === 'served');
const refused = (calls: Call[]) => calls.filter(({ outcome }) => outcome === 'refused');
const slowest = (calls: Call[]) => Math.max(...calls.map(({ latency }) => latency!));
const after = (time: number, calls: Call[]) => calls.filter(({ at }) => at >= time);
const atOnce = (length: number, call: Call): Call[] => Array.from({ length }, () => ({ ...call }));

/** The work of the answers that came within a second, and before `endsAt`. */
function usefulMs(calls: Call[], endsAt: number) {
  const inTime = served(calls).filter(({ at, latency }) => latency! < 1000 && at + latency! <= endsAt);
  return inTime.reduce((sum, { steps }) => sum + computeMs(steps), 0);
}

function run(...groups: Call[][]) {
  const server = new SimulatedServer();
  server.run(groups.flat());
  return server;
}

describe.each(Object.entries(HANDLERS))('with a handler that %s', (_, steps) => {
  const waitMs = steps.reduce((sum, step) => sum + ('wait' in step ? step.wait : 0), 0);

  describe.each([false, true])('and new connections: %s', (newConnection) => {
    const call = { steps, newConnection };

    it('works at capacity under three times that, answers the rest, and lets probes pass', () => {
      const calls = arrivals(3 * CAPACITY, [0, 4000], call);
      const probes = arrivals(10, [0, 4000], { steps: [], isProbe: true, newConnection: true });
      const server = run(calls, probes);

      expect(served(calls).length).toBeGreaterThan(0.9 * 4 * CAPACITY);
      expect(served(calls).length + refused(calls).length).toBe(calls.length);
      expect(slowest(calls) - waitMs).toBeLessThan(500);
      expect(slowest(refused(after(1000, calls)))).toBeLessThan(250);
      expect(slowest(probes)).toBeLessThan(200);
      expect(server.overloads).toBe(1);
    });

    it('refuses nothing at 0.7 of capacity', () => {
      const calls = arrivals(0.7 * CAPACITY, [0, 20_000], call);
      run(calls);
      expect(served(calls)).toHaveLength(calls.length);
    });

    it('refuses nothing for a burst of 200 ms of work', () => {
      const calls = [...arrivals(0.3 * CAPACITY, [0, 2000], call), ...atOnce(50, { ...call, at: 500 })];
      run(calls);
      expect(served(calls)).toHaveLength(calls.length);
    });

    it('refuses nothing for one pause of 500 ms, even in the middle of a burst', () => {
      const calls = [...arrivals(0.3 * CAPACITY, [0, 2000], call), ...atOnce(20, { ...call, at: 500 })];
      const server = new SimulatedServer();
      server.after(510, () => server.compute(500));
      server.run(calls);
      expect(slowest(calls)).toBeGreaterThan(500);
      expect(served(calls)).toHaveLength(calls.length);
    });

    it('stops refusing when the overload ends, and takes a burst again', () => {
      const later = [...arrivals(0.5 * CAPACITY, [2000, 5000], call), ...atOnce(50, { ...call, at: 4000 })];
      const server = run(arrivals(3 * CAPACITY, [0, 2000], call), later);
      expect(refused(after(2200, later))).toEqual([]);
      expect(server.admission.isOverloaded).toBe(false);
    });
  });
});

describe.each(Object.entries(MIXES))('when %s', (_, mix) => {
  const offered = (multiple: number, during: number[], seed: number) =>
    spreadOver(mix, arrivals(multiple * capacityOf(mix), during, { steps }, seed), seed);

  it('refuses under 1% at 0.7 of capacity', () => {
    const runs = SEEDS.map((seed) => offered(0.7, [0, 200_000], seed));
    for (const calls of runs) run(calls);
    const calls = runs.flat();
    expect(refused(calls).length / calls.length).toBeLessThan(0.01);
  });

  it.each(SEEDS)('keeps 0.9 of capacity at three times that, and lets probes pass (seed %i)', (seed) => {
    const calls = offered(3, [0, 10_000], seed);
    const probes = arrivals(10, [0, 10_000], { steps: [], isProbe: true, newConnection: true });
    run(calls, probes);
    expect(usefulMs(calls, 10_000)).toBeGreaterThan(0.9 * 10_000);
    expect(slowest(probes)).toBeLessThan(1000);
  });

  it('stops refusing soon after an overload', () => {
    const later = offered(0.5, [3000, 20_000], SEEDS[0]!);
    run(offered(3, [0, 3000], SEEDS[1]!), later);
    expect(refused(after(4000, later))).toEqual([]);
  });
});

describe('with its CPU rationed to a half', () => {
  it.each(SEEDS)('keeps 0.9 of what is left at three times that (seed %i)', (seed) => {
    const calls = arrivals(3 * (CAPACITY / 2), [0, 10_000], { steps }, seed);
    new SimulatedServer({ isRationed: true }).run(calls);
    expect(usefulMs(calls, 10_000)).toBeGreaterThan(0.9 * 5000);
    expect(usefulMs(calls, 10_000)).toBeLessThan(5000);
  });

  it('refuses nothing at 0.7 of what is left', () => {
    const calls = arrivals(0.7 * (CAPACITY / 2), [0, 30_000], { steps });
    new SimulatedServer({ isRationed: true }).run(calls);
    expect(served(calls)).toHaveLength(calls.length);
  });
});

describe('under overload', () => {
  it('does not start the whole queue while the first requests wait for their dependency', () => {
    const calls = arrivals(3 * CAPACITY, [0, 6000], { steps: [{ wait: 200 }, { compute: 4 }] });
    run(calls);
    expect(served(after(2000, calls)).length).toBeGreaterThan(0.85 * 4 * CAPACITY);
    expect(slowest(after(2000, calls))).toBeLessThan(800);
  });

  it('holds at ten times capacity', () => {
    const calls = arrivals(10 * CAPACITY, [0, 3000], { steps });
    run(calls);
    expect(served(calls).length).toBeGreaterThan(0.8 * 3 * CAPACITY);
    expect(slowest(after(1500, calls))).toBeLessThan(300);
  });

  it('bounds the wait when rare, costly requests are the overload', () => {
    const mix = [route(0.99, 0, 0.1), route(0.01, 0, 200)];
    const calls = spreadOver(mix, arrivals(2 * capacityOf(mix), [0, 20_000], { steps }));
    run(calls);
    expect(slowest(served(calls))).toBeLessThan(2000);
  });

  it('refuses low priority first', () => {
    const normal = arrivals(0.6 * CAPACITY, [0, 4000], { steps });
    const low = arrivals(2 * CAPACITY, [0, 4000], { steps, priority: 'low' }, 7);
    const { counts } = run(normal, low).admission;

    expect(served(low).length).toBeGreaterThan(0.3 * 4 * CAPACITY);
    expect(counts).toEqual({
      normal: { started: normal.length, refused: 0, abandoned: 0 },
      low: { started: served(low).length, refused: refused(low).length, abandoned: 0 },
    });
  });

  it('starts requests in the order they came', () => {
    const calls = arrivals(3 * CAPACITY, [0, 2000], { steps });
    run(calls);
    const starts = served(calls).map(({ startedAt }) => startedAt!);
    expect(starts).toEqual(starts.toSorted((one, other) => one - other));
  });

  it('spends nothing on a client that left while it waited', () => {
    const leaving = atOnce(10, { at: 1, steps, leavesAt: 50 });
    const { counts } = run(atOnce(40, { at: 0, steps: [{ compute: 4 }] }), leaving).admission;
    expect(counts.normal).toEqual({ started: 40, refused: 0, abandoned: 10 });
  });

  it('bounds the queue, and makes room at the cost of low priority', () => {
    const cheap = [{ compute: 0.01 }];
    const low = atOnce(MAX_WAITING, { at: 0, steps: cheap, priority: 'low' });
    const normal = atOnce(2000, { at: 0, steps: cheap });
    const server = run(normal, low);
    expect(server.mostWaiting).toBe(MAX_WAITING);
    expect(server.admission.counts.low.refused).toBeGreaterThan(1000);
  });

  it('goes on working through a flood of connections that never lets up', () => {
    const flood = arrivals(15_000, [0, 1000], { steps: [], isProbe: true, newConnection: true });
    const calls = arrivals(0.2 * CAPACITY, [0, 1000], { steps });
    run(flood, calls);
    expect(calls.filter(({ startedAt }) => startedAt! < 1000).length).toBeGreaterThan(calls.length / 3);
  });
});

describe('below capacity', () => {
  it('starts a lone request at once', () => {
    const server = run(arrivals(10, [0, 5000], { steps }));
    expect(server.mostWaiting).toBe(0);
  });

  it('refuses nothing for a slow dependency', () => {
    const calls = arrivals(3000, [0, 3000], { steps: [{ wait: 5000 }] });
    run(calls);
    expect(served(calls)).toHaveLength(calls.length);
  });

  it('refuses nothing for a slow dependency after it has learnt that requests are dear', () => {
    const slow = arrivals(200, [4000, 8000], { steps: [{ wait: 10_000 }] });
    run(arrivals(100, [0, 2000], { steps: [{ compute: 30 }] }), slow);
    expect(served(slow)).toHaveLength(slow.length);
    expect(slowest(after(7500, slow))).toBeLessThan(10_100);
  });

  it('refuses nothing beside an idle loop, even just after an overload', () => {
    const slow = arrivals(400, [2200, 4000], { steps: [{ wait: 5000 }] });
    run(arrivals(3 * CAPACITY, [0, 2000], { steps }), slow);
    expect(served(slow)).toHaveLength(slow.length);
  });

  it('refuses next to nothing at 0.7 of capacity when each request takes 100 ms', () => {
    const calls = arrivals(7, [0, 300_000], { steps: [{ compute: 100 }] });
    run(calls);
    expect(refused(calls).length / calls.length).toBeLessThan(0.005);
  });

  it('refuses nothing beside other work that fills the loop in pieces of 20 ms', () => {
    const server = new SimulatedServer();
    const piece = () => {
      server.compute(20);
      if (server.now() < 4000) server.atEndOfTurn(piece);
    };
    const calls = arrivals(500, [0, 4000], { steps: [{ wait: 2 }, { compute: 0.2 }] });
    server.after(500, piece);
    server.run(calls);
    expect(served(calls)).toHaveLength(calls.length);
  });
});
