import { expect, it } from '@jest/globals';
import { ResilienceEvents, Retryable } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { ManualClock, observe } from '../support/harness.js';

class Provider {
  @Retryable({ delay: 10 }) async send() {
    throw new Error('down');
  }
  @Retryable({ maxRetries: 1, delay: 10 }) async other() {
    throw new Error('down');
  }
}

async function failThousandCalls() {
  const clock = new ManualClock();
  const { app, logs } = await bootApp({ providers: [Provider], options: { clock }, adapter: 'none' });
  const events: unknown[] = [];
  app.get(ResilienceEvents).events$.subscribe((event) => events.push(event));
  logs.length = 0;
  for (let n = 0; n < 1000; n++) observe(app.get(Provider).send());
  await clock.advance(100);
  return { app, logs, clock, events };
}

const SUMMARY = 'warn: Left out 3980 more line(s) about the retry of Provider.send within 10s';

it('a thousand failing calls write twenty lines and a count of the rest, and lose no event', async () => {
  const { logs, clock, events } = await failThousandCalls();
  await clock.advance(9899);
  expect([logs.length, events.length]).toEqual([20, 4000]);
  await clock.advance(60_000);
  expect(logs.slice(20)).toEqual([SUMMARY]);
});

it("one policy's flood hides no line of another's, nor its own of the next period", async () => {
  const { app, logs, clock } = await failThousandCalls();
  observe(app.get(Provider).other());
  await clock.advance(10_000);
  observe(app.get(Provider).send());
  await clock.advance(0);
  expect(logs.slice(20)).toEqual([
    'warn: Provider.other attempt 1 failed (Error); retrying in 10ms',
    'warn: Provider.other attempt 2 failed (Error); giving up',
    SUMMARY,
    'warn: Provider.send attempt 1 failed (Error); retrying in 10ms',
  ]);
  await clock.advance(100);
});

it('the count is written when the app closes first', async () => {
  const { app, logs } = await failThousandCalls();
  await app.close();
  expect(logs.slice(20)).toEqual([SUMMARY]);
});
