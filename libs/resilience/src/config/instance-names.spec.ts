import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { getHttpClientToken, ResilienceModule } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { MockAgent } from 'undici';
import { bootApp } from '../../../../test/support/boot.js';
import { afterTest } from '../../../../test/support/cleanup.js';
import { serve } from '../../../../test/support/http-server.js';

describe('HTTP clients', () => {
  // Every app in this file has these three.
  const [kebab, camel] = ['ledger-api', 'ledgerApi', 'sms'].map(getHttpClientToken);
  const boot = (instances: object, options?: object) =>
    bootApp({ adapter: 'none', config: { http: { instances } }, options });

  it('whose names fit one instance share its dispatcher, so that neither goes around a proxy', async () => {
    const direct = await serve((_request, response) => response.end('Direct'));
    const agent = new MockAgent();
    agent.get(direct.url).intercept({ path: '/' }).reply(200, 'Dispatched').persist();
    const { app } = await boot({ 'ledger-api': { baseUrl: direct.url } }, { dispatchers: { 'ledger-api': agent } });

    for (const token of [kebab, camel]) expect(await (await app.get(token).fetch('/')).text()).toBe('Dispatched');
  });

  it('whose names fit one instance cannot have a dispatcher each', async () => {
    const dispatchers = { 'ledger-api': new MockAgent(), ledgerApi: new MockAgent() };

    await expect(boot({ 'ledger-api': {} }, { dispatchers })).rejects.toThrow(
      'dispatchers.ledger-api and dispatchers.ledgerApi are for one client. Keep one.',
    );
  });

  it('that have an instance each, spelled as they are, get their own', async () => {
    const server = await serve();
    const { app } = await boot({
      'ledger-api': { baseUrl: `${server.url}/kebab` },
      ledgerApi: { baseUrl: `${server.url}/camel` },
    });

    for (const token of [kebab, camel]) await app.get(token).fetch('');

    expect(server.requests.map(({ url }) => url)).toEqual(['/kebab', '/camel']);
  });

  it.each([
    ['sms', 'SMS'],
    ['Sms', 'SMS'],
  ])('stop the start when the instances %s and %s both fit one', async (first, second) => {
    await expect(boot({ [first]: { readTimeout: '1s' }, [second]: { readTimeout: '9s' } })).rejects.toThrow(
      `resilience.http.instances has ${first} and ${second}, which both fit "sms". Keep one.`,
    );
  });
});

describe('jobs', () => {
  @Injectable()
  class Payments {
    @Job({ type: 'take-payment' }) async charge() {
      throw new Error('Down');
    }
    @Job({ type: 'takePayment' }) async chargeAgain() {
      throw new Error('Down');
    }
    @Job({ type: 'refund' }) async refund() {}
  }

  async function start(instances: object) {
    const config: any = { jobs: { url: 'redis://127.0.0.1:1', instances } };
    const app = await Test.createTestingModule({
      imports: [ResilienceModule.forRoot({ config })],
      providers: [Payments],
    })
      .overrideProvider(JobScheduler)
      .useClass(TestJobScheduler)
      .compile();
    afterTest(() => app.close());
    const jobs = app.get<TestJobScheduler>(JobScheduler);
    await jobs.runAll();
    return jobs;
  }

  it('of two types that fit one instance are refused, since one would get what was meant for the other', async () => {
    await expect(start({ 'take-payment': { idempotent: true } })).rejects.toThrow(
      'The job types "take-payment" and "takePayment" both fit resilience.jobs.instances.take-payment.',
    );
  });

  it('that have an instance each, spelled as they are, get their own', async () => {
    const jobs = await start({ 'take-payment': { retries: 0 }, takePayment: { retries: 2 } });
    await jobs.of(Payments).charge();
    await jobs.of(Payments).chargeAgain();

    expect((await jobs.runAll()).map(({ attempts }) => attempts)).toEqual([1, 3]);
  });

  it('are refused when two instances fit one', async () => {
    await expect(start({ refund: { retries: 1 }, Refund: { idempotent: false } })).rejects.toThrow(
      'resilience.jobs.instances has refund and Refund, which both fit "refund". Keep one.',
    );
  });
});
