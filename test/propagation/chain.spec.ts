import { beforeAll, expect, it } from '@jest/globals';
import { keepsPromises, runChain } from '../../bench/chain/run.mjs';
import { describeWith } from '../support/needs.js';
import { startPostgres } from '../support/servers.mjs';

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
  }, 120_000);

  it('multiply their calls, retry for nobody and double payments, with the features off', async () => {
    const figures = await run(false);

    expect(figures['ledger down'].mostCalls).toBeGreaterThan(4);
    expect(figures['kill -9 of payments'].retriesForNobody).toBeGreaterThan(0);
    expect(figures['lost replies'].doubled).toBeGreaterThan(0);
  }, 120_000);
});
