import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it, jest } from '@jest/globals';
import { LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

async function metricsOfCluster(workers: object[]) {
  const args = ['test/metrics/fixtures/cluster.mjs', JSON.stringify(workers)];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: LONG_WAIT_MS });
  return (name: string, ...labels: string[]) => {
    const series = stdout.split('\n').filter((line) => line.startsWith(`${name}{`));
    const line = series.find((each) => labels.every((label) => each.includes(`"${label}"`)));
    return Number(line?.split(' ').at(-1));
  };
}

it("under Node's cluster, states and flags are not added up, ratios are averaged, and counts are summed", async () => {
  const valueOf = await metricsOfCluster([
    { down: ['sms', 'mail'], isWarm: true },
    { down: ['sms'], isWarm: false },
  ]);

  expect({
    openInBoth: valueOf('resilience_circuit_breaker_state', 'sms'),
    openInOne: valueOf('resilience_circuit_breaker_state', 'mail'),
    failingInBoth: valueOf('resilience_circuit_breaker_failure_ratio', 'sms'),
    failingInOne: valueOf('resilience_circuit_breaker_failure_ratio', 'mail'),
    warmInBoth: valueOf('db_warmup_ready', 'orders'),
    warmInOne: valueOf('db_warmup_ready', 'reports'),
    failedCalls: valueOf('resilience_circuit_breaker_calls_total', 'sms', 'failure'),
    timedCalls: valueOf('resilience_call_duration_seconds_count', 'Providers.sms'),
  }).toEqual({
    openInBoth: 1,
    openInOne: 1,
    failingInBoth: 1,
    failingInOne: 0.5,
    warmInBoth: 1,
    warmInOne: 0,
    failedCalls: 4,
    timedCalls: 4,
  });
});
