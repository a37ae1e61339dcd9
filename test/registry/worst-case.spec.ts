import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { ConcurrencyLimit, RateLimit, ResilienceRegistry, Retryable, TimeLimit } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { boundOf, worstCaseOf } from '../../libs/resilience/src/registry/worst-case.js';
import { bootApp } from '../support/boot.js';
import { inEmptyFolder, writeFiles } from '../support/config-files.js';
import { errorWith, harness, never } from '../support/harness.js';

const ms = (most: number, least = 1) => fc.integer({ min: least, max: most });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });

const policies = fc.record({
  retry: maybe(
    fc.record({
      maxRetries: ms(2),
      delay: ms(100),
      multiplier: ms(2),
      jitter: fc.constantFrom(0, 50, '50%'),
      maxDelay: maybe(ms(200)),
      maxDuration: maybe(ms(500)),
    }),
  ),
  hedge: maybe(fc.record({ delay: ms(100, 10), maxHedges: ms(2) })),
  rateLimit: maybe(fc.record({ limit: ms(3), period: ms(300), burst: maybe(ms(2)), maxWait: ms(300, 0) })),
  concurrencyLimit: maybe(fc.record({ limit: ms(6), maxWait: ms(300, 0) })),
  timeLimit: fc.record({ duration: ms(200) }),
});
/** Each attempt hangs, or fails after a while, perhaps with a Retry-After. */
const attempts = fc.array(maybe(fc.record({ after: ms(200), retryAfterMs: maybe(fc.oneof(ms(200), ms(60_000))) })), {
  minLength: 1,
});
const arrivals = fc.array(ms(60, 0), { minLength: 1, maxLength: 10 });

it('no caller waits longer than the worst case', async () => {
  const property = fc.asyncProperty(policies, attempts, arrivals, async (options, script, gaps) => {
    const { pipeline, clock } = harness({ ...options, random: () => 0.999 });
    let count = 0;
    function work() {
      const step: any = script[count++ % script.length];
      if (!step) return never();
      const error = errorWith({ status: 503, retryAfterMs: step.retryAfterMs });
      return new Promise((_, reject) => clock.setTimer(() => reject(error), step.after));
    }

    const waits: number[] = [];
    for (const gap of gaps) {
      const startedAt = clock.now();
      pipeline.execute(work).catch(() => waits.push(clock.now() - startedAt));
      await clock.advance(gap);
    }
    await clock.advance(3_600_000);

    expect(waits).toHaveLength(gaps.length);
    expect(Math.max(...waits)).toBeLessThanOrEqual(boundOf(worstCaseOf(pipeline, [])));
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.MODEL_RUNS ?? 300) });
});

it('counts the calls that pile up in another method of the same rate limit', async () => {
  const clock = new ManualClock();

  @Injectable()
  class Sms {
    @RateLimit({ name: 'sms', limit: 1, period: '1s', maxWait: '1s' })
    @ConcurrencyLimit({ limit: 10, maxWait: '30s' })
    @TimeLimit('30s')
    async sendBatch(done: Promise<void>) {
      await done;
    }

    @RateLimit({ name: 'sms', limit: 1, period: '1s', maxWait: '1s' })
    @TimeLimit('100ms')
    async send() {}
  }

  const { app, logs } = await bootApp({ adapter: 'none', providers: [Sms], options: { clock } });
  const sms = app.get(Sms);
  const stall = new Promise<void>((resolve) => clock.setTimer(resolve, 20_000));
  for (let second = 0; second < 20; second++) {
    void sms.sendBatch(stall);
    await clock.advance(1000);
  }

  const startedAt = clock.now();
  const waited = sms.send().then(() => clock.now() - startedAt);
  await clock.advance(60_000);
  expect(await waited).toBe(10_000);
  expect(logs.join('\n')).toMatch(/Sms.send .* 31.1s/);
});

describe('resilience.require', () => {
  inEmptyFolder();

  @Injectable()
  class Cards {
    @Retryable({ maxRetries: 1, maxDelay: '1s' })
    @TimeLimit('2s')
    async charge() {}
  }

  @Injectable()
  class Reports {
    @ConcurrencyLimit(1)
    @TimeLimit('1s')
    async build() {}

    @Retryable()
    async send() {}
  }

  const defaults = { require: { timeLimit: true, worstCase: '5s' } };
  const boot = (providers, config = {}) => bootApp({ adapter: 'none', providers, config, options: { defaults } });

  it('stops the start, and names each method that breaks it', async () => {
    await expect(boot([Cards, Reports])).rejects.toThrow(
      /3 mistakes:\n.*Reports.build is 1s \+ its queue.*max-wait.*\n.*Reports.send has no time limit.*\n.*Reports.send is unbounded/,
    );
  });

  it('is broken by a config that turns the time limits off', async () => {
    await expect(boot([Cards], { timeLimit: { enabled: false } })).rejects.toThrow('Cards.charge has no time limit');
  });

  it('refuses a reload that would break it', async () => {
    const registry = (await boot([Cards])).app.get(ResilienceRegistry);
    const reloadWith = (duration: string) => {
      writeFiles({ 'application.yaml': `resilience.time-limit.instances.Cards.charge.duration: ${duration}` });
      return registry.reload();
    };

    expect(reloadWith('3s').error?.message).toContain('the worst case of Cards.charge is 7s');
    expect(reloadWith('1s').changed).toEqual(['time-limit "Cards.charge" duration']);
  });
});
