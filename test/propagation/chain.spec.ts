import { beforeAll, expect, it, jest } from '@jest/globals';
import { keepsPromises, runChain } from '../../bench/chain/run.mjs';
import { describeWith } from '../support/needs.js';
import { LONG_TEST_MS, startPostgres } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

describeWith('postgres', 'three services under lost replies, overload, a kill -9 and an outage', () => {
  let storeUrl;
  const run = (isOn): Promise<any> => runChain({ isOn, storeUrl, payments: 150, retryDelay: 100 });
  beforeAll(async () => {
    storeUrl = (await startPostgres()).url;
  });

  it('make at most 4 calls, begin no retry for nobody, and double or misreport no payment', async () => {
    const figures = await run(true);

    expect(Object.entries<any>(figures).filter(([, figure]) => !keepsPromises(figure))).toEqual([]);
    expect(figures['lost replies'].paid).toBeGreaterThan(0);
    expect(figures['ledger down'].mostCalls).toBe(4);
  });

  it('multiply their calls, retry for nobody and double payments, with the features off', async () => {
    const figures = await run(false);

    expect(figures['ledger down'].mostCalls).toBeGreaterThan(4);
    expect(figures['kill -9 of payments'].retriesForNobody).toBeGreaterThan(0);
    expect(figures['lost replies'].doubled).toBeGreaterThan(0);
  });
});
