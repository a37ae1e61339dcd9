import { afterEach, jest } from '@jest/globals';
import { createPipeline } from '../../libs/resilience/src/core/index.js';
import { POLICIES } from '../../libs/resilience/src/core/policy-kinds.js';
import { ManualClock } from '../../libs/resilience/src/testing/manual-clock.js';

export { ManualClock };

afterEach(() => void jest.restoreAllMocks());

/** Lets promises settle. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));
export const never = () => new Promise(() => {});
export const throwing = (value) => () => Promise.reject(value);
export const errorWith = (fields) => Object.assign(new Error('failed'), fields);

/** A promise's state, readable at any time. */
export function observe(promise, seen: any = {}) {
  seen.state = 'pending';
  promise.then(
    (value) => Object.assign(seen, { state: 'resolved', value }),
    (value) => Object.assign(seen, { state: 'rejected', value }),
  );
  return seen;
}

/** Starts a call that the test ends by hand. `runs` has an entry for each time that its work began. */
export function hold(policy, onRun = (_context) => {}) {
  const controller = new AbortController();
  const runs: any[] = [];
  const work = (context) =>
    new Promise((resolve, reject) => {
      runs.push({ context, resolve, reject });
      onRun(context);
    });
  return observe(policy.execute(work, { signal: controller.signal }), {
    runs,
    signal: controller.signal,
    succeed: (value?) => (runs.at(-1).resolve(value), settle()),
    fail: (error = new Error('failed')) => (runs.at(-1).reject(error), settle()),
    abort: (reason?) => (controller.abort(reason), settle()),
  });
}

/** A pipeline named `sms` on a manual clock, with the events that it published. */
export function harness(options: any = {}) {
  const { clock = new ManualClock() } = options;
  const events: any[] = [];
  const pipeline: any = createPipeline({ name: 'sms', onEvent: (e) => events.push(e), ...options, clock });
  const kindOf = (policy) => POLICIES.find(({ type }) => policy instanceof type)!.kind;
  const policies = Object.fromEntries(pipeline.policies.map((policy) => [kindOf(policy), policy]));
  return {
    clock,
    events,
    pipeline,
    ...policies,
    attempts: policies.retry?.counts.get(pipeline),
    call: (work, options?) => observe(pipeline.execute(work, options)),
    hold: (onRun?) => hold(pipeline, onRun),
  };
}

/** Makes one call under a retry and lets an hour pass. Gives its outcome, and when each attempt began. */
export async function retrying(retry, work) {
  const { call, clock, events, attempts } = harness({ retry });
  const times: number[] = [];
  const seen = call((context) => (times.push(clock.now()), work(context)));
  await clock.advance(3_600_000);
  return { ...seen, times, events, attempts };
}

export async function isRetried(retry, error) {
  return (await retrying({ maxRetries: 1, ...retry }, throwing(error))).times.length === 2;
}

/** Collects the process warnings of this test instead of printing them. */
export function captureWarnings() {
  return jest.spyOn(process, 'emitWarning').mockImplementation(() => {}).mock.calls;
}
