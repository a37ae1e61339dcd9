import { describe, expect, it } from '@jest/globals';
import { hold, ManualClock, observe, settle } from '../../../../../test/support/harness.js';
import { RetryPolicy } from '../index.js';
import { PolicyPipeline } from '../pipeline.js';
import { CallTracker } from './call-tracker.js';

function app(onEvent?) {
  const [clock, tracker] = [new ManualClock(), new CallTracker()];
  const pipeline = new PolicyPipeline({ retry: new RetryPolicy({ clock }) }, { clock, onEvent }, tracker);
  return { clock, tracker, start: () => hold(pipeline) };
}

describe('at shutdown', () => {
  it('an idle app is drained at once', async () => {
    const { tracker, start } = app();
    await start().succeed();
    await expect(tracker.drain()).resolves.toBeUndefined();
  });

  it('a sleeping retry gives up with its last error', async () => {
    const { tracker, clock, start } = app();
    const call = start();
    await call.fail('down');
    await tracker.drain();
    await settle();
    expect([call.state, call.value, clock.pendingTimers, tracker.calls.length]).toEqual(['rejected', 'down', 0, 0]);
  });

  it('running calls finish, are not retried, and the last one ends the drain', async () => {
    const { tracker, start } = app();
    const [first, second] = [start(), start()];
    const drained = observe(tracker.drain());
    await first.fail('down');
    expect([first.value, tracker.calls.length, drained.state]).toEqual(['down', 1, 'pending']);
    await second.succeed('done');
    expect([second.value, drained.state]).toEqual(['done', 'resolved']);
  });

  it('everyone who waits for the drain is told', async () => {
    const { tracker, start } = app();
    const call = start();
    const drains = [observe(tracker.drain()), observe(tracker.drain())];
    await call.succeed();
    expect(drains.map(({ state }) => state)).toEqual(['resolved', 'resolved']);
  });

  it('a retry does not go to sleep when its own listener began the shutdown', async () => {
    const { tracker, start } = app(() => tracker.drain());
    const call = start();
    await call.fail('down');
    expect([call.state, call.value]).toEqual(['rejected', 'down']);
  });

  it('calls that outlast the grace are aborted', async () => {
    const { tracker, start } = app();
    const calls = [start(), start()];
    const drained = tracker.drain();
    tracker.abortAll('closing');
    await drained;
    await settle();
    expect(calls.map(({ value, runs }) => [value, runs[0].context.signal.aborted])).toEqual([
      ['closing', true],
      ['closing', true],
    ]);
  });
});
