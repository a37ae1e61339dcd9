import { describe, expect, it } from '@jest/globals';
import { hold, ManualClock, observe, settle } from '../../../../../test/support/harness.js';
import { RetryPolicy } from '../index.js';
import { PolicyPipeline } from './pipeline.js';
import { CallTracker } from './call-tracker.js';

function app(onEvent?) {
  const [clock, tracker] = [new ManualClock(), new CallTracker()];
  const pipeline = new PolicyPipeline([new RetryPolicy({ clock })], { name: 'sms', clock, onEvent, tracker });
  return { clock, tracker, pipeline, start: () => hold(pipeline) };
}

it('sleeps that are skipped stay on the clock, so that one step of a manual clock makes every attempt', async () => {
  const { tracker, clock, pipeline } = app();
  tracker.skipsSleeps = true;
  const call = observe(pipeline.execute(({ attempt }) => (attempt < 4 ? Promise.reject('down') : attempt)));
  await clock.advance(0);
  expect(call.value).toBe(4);
});

describe('at shutdown', () => {
  it('a sleeping retry gives up with its last error', async () => {
    const { tracker, clock, start } = app();
    const call = start();
    await call.fail('down');
    tracker.stopRetrying();
    await settle();
    expect([call.state, call.value, clock.pendingTimers, tracker.calls.length]).toEqual(['rejected', 'down', 0, 0]);
  });

  it('every sleeping retry gives up, whichever calls have ended before', async () => {
    const { tracker, start } = app();
    const [ended, ...sleeping] = [start(), start(), start(), start()];
    await ended.succeed();
    for (const call of sleeping) await call.fail('down');
    tracker.stopRetrying();
    await settle();
    expect(sleeping.map(({ value }) => value)).toEqual(['down', 'down', 'down']);
  });

  it('running calls finish, and are not retried', async () => {
    const { tracker, start } = app();
    const [first, second] = [start(), start()];
    tracker.stopRetrying();
    await first.fail('down');
    expect([first.value, tracker.calls.length]).toEqual(['down', 1]);
    await second.succeed('done');
    expect([second.value, tracker.calls.length]).toEqual(['done', 0]);
  });

  it('a retry does not go to sleep when its own listener began the shutdown', async () => {
    const { tracker, start } = app(() => tracker.stopRetrying());
    const call = start();
    await call.fail('down');
    expect([call.state, call.value]).toEqual(['rejected', 'down']);
  });

  it('calls that outlast the grace are aborted', async () => {
    const { tracker, start } = app();
    const calls = [start(), start()];
    tracker.stopRetrying();
    tracker.abortAll('closing');
    await settle();
    expect(calls.map(({ value, runs }) => [value, runs[0].context.signal.aborted])).toEqual([
      ['closing', true],
      ['closing', true],
    ]);
  });
});
