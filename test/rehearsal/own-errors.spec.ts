import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  CircuitBreaker,
  CircuitOpenError,
  createPipeline,
  PermanentError,
  ResilienceModule,
  Retryable,
  TimeLimitExceededError,
} from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { rehearse, TestJobScheduler } from 'nestjs-resilience-starter/testing';

class GatewayError extends Error {}
class DeclinedError extends PermanentError {}
class BusyError extends Error {}

const classifiers = [(error) => (error instanceof BusyError ? { mayHaveHappened: false } : undefined)];
const TWICE = 'with a lost reply at the 1st call of charge: charged 2 times';

function rehearseCharge(policiesFor: (charge: () => void) => object) {
  return rehearse(async () => {
    let charges = 0;
    const charge = () => ++charges;
    const pipeline = createPipeline({ name: 'charge', classifiers, ...policiesFor(charge) });
    await pipeline.execute(charge).catch(() => {});
    if (charges > 1) throw new Error(`charged ${charges} times`);
  });
}

describe('rehearse finds a double charge', () => {
  it.each([GatewayError, 'GatewayError', 'ETIMEDOUT', TimeLimitExceededError])('by a retry of %p', async (entry) => {
    await expect(rehearseCharge(() => ({ retry: { includes: [entry] } }))).rejects.toThrow(TWICE);
  });

  it("by a fallback for the app's own error", async () => {
    const rehearsal = rehearseCharge((handler) => ({ fallback: { handler, includes: [GatewayError] } }));
    await expect(rehearsal).rejects.toThrow(TWICE);
  });

  it('by a hedge', async () => {
    await expect(rehearseCharge(() => ({ hedge: { delay: '1h' } }))).rejects.toThrow(TWICE);
  });

  it("by a job that is retried for the app's own error", async () => {
    class Orders {
      charges = 0;

      @Job({ includes: [GatewayError] })
      async place() {
        await createPipeline({ name: 'charge' }).execute(() => ++this.charges);
      }
    }

    const scenario = async () => {
      const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Orders] })
        .overrideProvider(JobScheduler)
        .useClass(TestJobScheduler)
        .compile();
      app.useLogger(false);
      const jobs = app.get<TestJobScheduler>(JobScheduler);
      await jobs.of(Orders).place();
      await jobs.runAll();
      await app.close();
      const { charges } = app.get(Orders);
      if (charges > 1) throw new Error(`charged ${charges} times`);
    };
    await expect(rehearse(scenario, { only: 'a lost reply at the 1st call of charge' })).rejects.toThrow(TWICE);
  });
});

describe('rehearse passes', () => {
  const cannotBeLostReplies = ['ECONNREFUSED', 'java.net.ConnectException', CircuitOpenError, DeclinedError, BusyError];

  it.each(cannotBeLostReplies)('a retry of %p, which is no lost reply', async (entry) => {
    expect(await rehearseCharge(() => ({ retry: { includes: [entry] } }))).toEqual({ runs: 5 });
  });

  it('a marked charge, whatever its list', async () => {
    const rehearsal = rehearseCharge(() => ({ retry: { includes: [GatewayError], idempotent: false } }));
    expect(await rehearsal).toEqual({ runs: 5 });
  });
});

describe('chaos', () => {
  class Cards {
    attempts = 0;
    charges = 0;

    @Retryable({ includes: [GatewayError], delay: 0, maxRetries: 9 })
    @CircuitBreaker({ name: 'cards', recordExceptions: [GatewayError], minimumNumberOfCalls: 3 })
    async charge() {
      this.charges++;
    }

    @Retryable({ includes: [GatewayError], delay: 0 })
    async order() {
      this.attempts++;
      await this.look();
    }

    @Retryable({ maxRetries: 0 })
    async look() {}
  }

  async function cardsWith(instances: object): Promise<Cards> {
    const imports = [ResilienceModule.forRoot({ config: { chaos: { enabled: true, instances } } as any })];
    const app = await Test.createTestingModule({ imports, providers: [Cards] })
      .setLogger({ log() {}, warn() {}, error() {} })
      .compile();
    return app.get(Cards);
  }

  it("sets off a retry and a breaker that list the method's own error", async () => {
    const cards = await cardsWith({ cards: { errorRate: 1 } });
    await expect(cards.charge()).rejects.toThrow(CircuitOpenError);
  });

  it('repeats no work on a guess, since its charges are real', async () => {
    const cards = await cardsWith({ cards: { lostReplyRate: 1 }, 'Cards.look': { errorRate: 1 } });
    await expect(cards.charge()).rejects.toThrow('A lost reply');
    await expect(cards.order()).rejects.toThrow('A 503');
    expect([cards.charges, cards.attempts]).toEqual([1, 1]);
  });
});
