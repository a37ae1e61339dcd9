import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  classify,
  createPipeline,
  RateLimit,
  ReadinessChecks,
  ResilienceModule,
  Retryable,
  TimeLimit,
  WarmupRegistry,
} from 'nestjs-resilience-starter';
import { ManualClock, rehearse } from 'nestjs-resilience-starter/testing';
import { defer, firstValueFrom, type Observable, of } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { never } from '../support/harness.js';

class Cards {
  charges = 0;

  @Retryable({ delay: '1h' })
  @TimeLimit('5s')
  async charge() {
    this.charges++;
  }

  @Retryable({ delay: '1h', idempotent: false })
  async chargeOnce() {
    this.charges++;
  }

  @Retryable({ delay: '1h', observable: true })
  chargeByMessage(): Observable<number> {
    return defer(() => of(++this.charges));
  }

  @Retryable({ delay: '1h' })
  @RateLimit({ limit: 1, period: '1h', maxWait: '1000h' })
  async look() {}
}

function withCards(body: (cards: Cards) => Promise<unknown>, options = {}) {
  return async () => {
    const imports = [ResilienceModule.forRoot(options)];
    const app = await Test.createTestingModule({ imports, providers: [Cards] }).compile();
    await body(app.get(Cards)).finally(() => app.close());
  };
}

const chargesOnce = (charge: (cards: Cards) => Promise<unknown>) =>
  withCards(async (cards) => {
    await charge(cards).catch(() => {});
    if (cards.charges > 1) throw new Error(`expected ${cards.charges} to be at most 1`);
  });

const failureOf = (rehearsal: Promise<unknown>) => rehearsal.then(undefined, (error) => error) as Promise<any>;
const guarded = (name = 'sms') => createPipeline({ name, retry: { delay: '1h' } }).execute(() => {});

describe('a charge with no mark', () => {
  const scenario = chargesOnce((cards) => cards.charge());
  const FAULT = 'a lost reply at the 1st call of Cards.charge';

  it('is found, with the fault and the way to replay it', async () => {
    const { message, cause } = await failureOf(rehearse(scenario));
    expect(message).toBe(
      `with ${FAULT}: expected 2 to be at most 1\n\nTo replay it: rehearse(scenario, { only: '${FAULT}' })`,
    );
    expect(cause.message).toBe('expected 2 to be at most 1');
  });

  it('is replayed by only', async () => {
    await expect(rehearse(scenario, { only: FAULT })).rejects.toThrow(`with ${FAULT}: expected 2`);
    expect(await rehearse(scenario, { only: 'a refusal at the 1st call of Cards.charge' })).toEqual({ runs: 1 });
    await expect(rehearse(scenario, { only: 'a typo' })).rejects.toThrow(/never came to a typo[^]*a lost reply at/);
  });

  it('passes once it is marked', async () => {
    expect(await rehearse(chargesOnce((cards) => cards.chargeOnce()))).toEqual({ runs: 5 });
  });

  it('is found in a method that returns an Observable', async () => {
    const rehearsal = rehearse(chargesOnce((cards) => firstValueFrom(cards.chargeByMessage())));
    await expect(rehearsal).rejects.toThrow('with a lost reply at the 1st call of Cards.chargeByMessage: expected 2');
  });

  it('is found behind a server that was started before the rehearsal', async () => {
    let cards: Cards;
    const server = createServer((_, response) => void cards.charge().then(() => response.end())).listen(0, '127.0.0.1');
    afterTest(() => server.close().closeAllConnections());
    await once(server, 'listening');

    const overHttp = chargesOnce(
      (made) => ((cards = made), fetch(`http://127.0.0.1:${(server.address() as any).port}`)),
    );
    await expect(rehearse(overHttp)).rejects.toThrow(`with ${FAULT}`);
  });
});

describe('the faults', () => {
  it('differ in what happened, and in what the caller can tell', async () => {
    const seen: unknown[] = [];
    await rehearse(async () => {
      let ran = false;
      const error = await failureOf(createPipeline({}).execute(() => void (ran = true)));
      if (error) seen.push([ran, classify(error).uncertain, classify(error).transient]);
    });
    expect(seen).toEqual([
      [false, false, true],
      [false, true, true],
      [true, true, true],
    ]);
  });

  it('reach each attempt of a call that is retried anyway', async () => {
    const scenario = async () => {
      const sent: number[] = [];
      await createPipeline({ name: 'sms', retry: {} }).execute(({ attempt }) => {
        if (attempt === 1) throw new Error('down');
        sent.push(attempt);
      });
      expect(sent).toHaveLength(1);
    };
    await expect(rehearse(scenario)).rejects.toThrow('with a lost reply at the 2nd attempt of the 1st call of sms');
  });

  it('end with the rehearsal, which leaves waits as they were', async () => {
    await failureOf(rehearse(chargesOnce((cards) => cards.charge())));
    const clock = new ManualClock();
    let attempts = 0;
    void createPipeline({ retry: { delay: '1h' }, clock }).execute(() =>
      ++attempts < 2 ? Promise.reject(new Error()) : 0,
    );
    await clock.advance(1000);
    expect(attempts).toBe(1);
  });

  it('keep to their own rehearsal when two run at once', async () => {
    const slowly = (name) => () => sleep(2).then(() => guarded(name));
    expect(await Promise.all([rehearse(slowly('a')), rehearse(slowly('b'))])).toEqual([{ runs: 5 }, { runs: 5 }]);
  });

  it('leave out what an earlier run left running', async () => {
    let finishLast = () => {};
    const leaky = async () => {
      finishLast();
      void new Promise<void>((resolve) => (finishLast = resolve)).then(() => guarded('late'));
      await guarded();
    };
    expect(await rehearse(leaky)).toEqual({ runs: 5 });
  });
});

it.each([undefined, new ManualClock()])(
  'rehearses ten calls with no wait for a retry or a rate limit',
  async (clock) => {
    let bodies = 0;
    const tenCalls = async (cards: Cards) => {
      bodies++;
      for (let call = 0; call < 10; call++) await cards.look();
    };
    expect(await rehearse(withCards(tenCalls, { clock }))).toEqual({ runs: 32 });
    expect(bodies).toBe(32);
  },
);

describe('a body that proves nothing is an error', () => {
  it('when it reaches no guarded call', async () => {
    await expect(rehearse(async () => {})).rejects.toThrow('reached no guarded call');
  });

  it.each([
    ['fewer calls', (run) => run === 1, 'only the first run could have had a refusal at the 2nd call of sms'],
    ['more calls', (run) => run === 2, 'only the second run could have had a refusal at the 2nd call of sms'],
    ['fewer calls later', (run) => run < 4, 'never came to a refusal at the 2nd call of sms'],
  ])('when it takes another path: %s', async (_, callsTwice, message) => {
    let run = 0;
    const scenario = async () => {
      await guarded();
      if (callsTwice(++run)) await guarded();
    };
    await expect(rehearse(scenario)).rejects.toThrow(message);
  });

  it('when it keeps state between runs, which is blamed on no fault', async () => {
    let runs = 0;
    const failsAt = (run) => async () => {
      if (++runs === run) throw new Error('stale');
      await guarded();
    };
    await expect(rehearse(failsAt(2))).rejects.toThrow('When run again with no fault, the body failed: stale');
    runs = 0;
    await expect(rehearse(failsAt(3))).rejects.toThrow('The body failed with no fault, before it could have a refusal');
  });
});

it('puts no fault in a warmup or a readiness check', async () => {
  function setup(app) {
    app.get(WarmupRegistry).add('cache', async () => {});
    app.get(ReadinessChecks).add(() => ({ cache: { status: 'up' } }));
  }
  async function body() {
    const { app, url } = await bootApp({ config: { warmup: { enabled: true } }, providers: [Cards], setup });
    await (await fetch(`${url}/health/ready`)).text();
    await app.get(Cards).charge();
    await app.close();
  }

  await expect(rehearse(body, { timeout: '1m' })).resolves.toEqual({ runs: 5 });
});

describe('a failure', () => {
  it('with no fault is thrown as it is', async () => {
    const error = new Error('wrong from the start');
    await expect(rehearse(() => Promise.reject(error))).rejects.toBe(error);
  });

  it('says when the injected error itself reached the body', async () => {
    const rehearsal = rehearse(withCards((cards) => cards.chargeOnce()));
    await expect(rehearsal).rejects.toThrow(/^with an error at the 1st call[^]*The injected error reached the body/);
  });

  it('names the fault that made the body hang', async () => {
    const hangs = () =>
      createPipeline({ name: 'sms' })
        .execute(() => {})
        .catch(never);
    await expect(rehearse(hangs, { timeout: 20 })).rejects.toThrow(
      'with a refusal at the 1st call of sms: the body did not end within 20ms.',
    );
  });

  it('of the arguments names the mistake', async () => {
    await expect(rehearse(guarded() as any)).rejects.toThrow("takes a test's body");
    await expect(rehearse(guarded, { onyl: 'x' } as any)).rejects.toThrow('onyl');
  });
});
