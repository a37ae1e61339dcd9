import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { rideOutOutage } from '../../scripts/clinic/outage.mjs';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { eventually, LONG_TEST_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

describe('an outage, with the clinic’s own settings', () => {
  let provider;
  let clinic;
  beforeAll(async () => {
    provider = await startProvider();
    clinic = await startClinic(provider);
  });
  afterAll(tearDown);

  const breakerState = () => clinic.metric('resilience_circuit_breaker_state', 'name="sms"');

  it('opens the breaker on the 20th call, which closes by itself, and the clinic stays ready', async () => {
    const appointment = await clinic.book();
    const readiness = new Set();
    const remind = async (one) => {
      readiness.add((await clinic.get('/health/ready')).status);
      return clinic.remind(one, 'direct');
    };
    provider.switchTo({ mode: 'down' });

    for (let call = 1; call <= 20; call++) {
      expect((await remind(appointment)).status).toBe(503);
      expect([provider.calls, await breakerState()]).toEqual([call, call < 20 ? 0 : 1]);
    }
    const refusal = await remind(appointment);
    expect([refusal.status, provider.calls]).toEqual([503, 20]);
    expect(refusal.headers.get('retry-after')).toMatch(/^([1-9]|10)$/);

    provider.switchTo({ mode: 'up' });
    await eventually(async () => (await remind(appointment)).status === 200);
    for (const next of await clinic.bookMany(2)) await remind(next);
    expect(await breakerState()).toBe(0);
    expect([...readiness]).toEqual([200]);
    expect(clinic.process.log).toMatch(/"sms" went from closed to open[^]*"sms" went from half-open to closed/);
  });

  it('sends each of a backlog of 100 once after an outage that outlasts the breaker’s wait', async () => {
    provider.calls = 0;
    const outage = { clinic, provider, backlog: 100, outageMs: 15_000, drainTimeoutMs: 90_000 };

    const { callsInOutage, statuses, texts } = await rideOutOutage(outage);

    expect(texts).toEqual({ delivered: 100, lost: 0, textedTwice: 0 });
    expect(statuses.failed).toBe(0);
    // Only calls that reached the provider cost an attempt; waiting behind the open circuit cost none.
    expect(callsInOutage).toBeLessThan(50);
    const { log } = clinic.process;
    const summaries = [...log.matchAll(/Left out (\d+) more line\(s\) about the retries of/g)];
    const leftOut = summaries.reduce((sum, [, count]) => sum + Number(count), 0);
    expect(log.match(/Job .* attempt \d+ failed/g).length + leftOut).toBe(callsInOutage);
  });
});
