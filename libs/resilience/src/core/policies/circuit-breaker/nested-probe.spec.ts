import { expect, it } from '@jest/globals';
import { harness, settle, throwing } from '../../../../../../test/support/harness.js';
import { createPipeline } from '../../index.js';

async function readyToProbe(probes = 1, options = {}) {
  const circuitBreaker = { minimumNumberOfCalls: 1, permittedNumberOfCallsInHalfOpenState: probes };
  const system = harness({ circuitBreaker, ...options });
  await system.hold().fail();
  await system.clock.advance(60_000);
  return system;
}

it.each([{}, { concurrencyLimit: { limit: 5 } }])(
  'a call nested under the one probe is admitted, with %j',
  async (o) => {
    const { call, pipeline, circuitBreaker } = await readyToProbe(1, o);
    const seen = call(() => createPipeline().execute(() => pipeline.execute(() => 'rows')));
    await settle();
    expect([seen.value, circuitBreaker.state]).toEqual(['rows', 'closed']);
  },
);

it('nested calls take no permit, and give no verdict', async () => {
  const { hold, call, circuitBreaker } = await readyToProbe(2);
  const probe = hold(() => [1, 2, 3].map(() => call(throwing('down'))));
  await settle();
  const second = hold();
  expect([second.runs.length, circuitBreaker.state, circuitBreaker.counts.failure]).toEqual([1, 'half-open', 4]);
  await probe.succeed();
  await second.succeed();
  expect(circuitBreaker.state).toBe('closed');
});

it('a nested call that is aborted frees no permit', async () => {
  const { hold } = await readyToProbe();
  let nested;
  hold(() => (nested = hold()));
  await nested.abort();
  expect(hold().runs).toEqual([]);
});

it("a call nested under another breaker's probe is refused", async () => {
  const [db, other] = [await readyToProbe(), await readyToProbe()];
  db.hold();
  let nested;
  other.hold(() => (nested = db.hold()));
  await settle();
  expect(nested.value.name).toBe('CircuitOpenError');
});

it('a call nested under a probe is refused once the circuit has opened again', async () => {
  const { call, hold, clock, circuitBreaker } = await readyToProbe();
  let nested;
  call(async () => {
    await new Promise((resolve) => clock.setTimer(resolve, 10));
    nested = hold();
  });
  circuitBreaker.forceOpen();
  await clock.advance(10);
  expect(nested.value.name).toBe('CircuitOpenError');
});
