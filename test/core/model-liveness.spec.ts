// Every policy in the library's list, under any options that its rules accept. Nothing here names one, so a new policy
// joins by itself. model.spec.ts holds five of them to exact counts.
import assert from 'node:assert/strict';
import { AsyncResource } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { afterEach, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { Attempt } from '../../libs/resilience/src/core/engine/attempt.js';
import { CallTracker } from '../../libs/resilience/src/core/engine/call-tracker.js';
import { PolicyPipeline } from '../../libs/resilience/src/core/engine/pipeline.js';
import { Chaos } from '../../libs/resilience/src/core/policies/chaos/chaos.js';
import { DESCRIPTIONS } from '../../libs/resilience/src/core/policy-kinds.js';
import { ManualClock, observe, settle } from '../support/harness.js';
import { tokenStore } from '../support/token-store.js';
import { pick, RESULTS, SEARCH, weighted } from './world.js';

/** An option is tried with each of these that its rule reads. */
const VALUES = [0, 0.5, 1, 1, 2, 2, 3, '100ms', '100ms', '1s', '5s', '100%', true, false, ['ECONNRESET']];
/** Stands for a function that a policy requires. The world puts in one that behaves as any other work. */
const WORK = () => {};
const FAULTS = { errorRate: 0.2, lostReplyRate: 0.2, latencyRate: 0.3, latency: 300 };
const NO_CHAOS = { enabled: false, instances: { sms: FAULTS } };
const UNSET = fc.constant(undefined);

function optionsFor({ rules, required }: any) {
  const choices = Object.entries<any>(rules).flatMap(([option, rule]) => {
    if (rule.group) return [[option, optionsFor(rule.group)]];
    const candidates = [...VALUES, ...(rule.words ?? [])];
    const values =
      option === required && rule.read(WORK) ? [WORK] : candidates.filter((v) => rule.read(v) !== undefined);
    return rule.means || values.length === 0 ? [] : [[option, fc.constantFrom(...values)]];
  });
  // Defaults get their turn: most options bound a wait, and would hide a call that never settles.
  const sparse = choices.map(([option, value]) => [
    option,
    option === required ? value : fc.oneof(UNSET, UNSET, value),
  ]);
  return fc.record(Object.fromEntries(sparse));
}

/** Undefined where the library refuses a combination of options or of policies. */
function unlessRefused(build) {
  try {
    return build();
  } catch (error) {
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

/** Two pipelines of one app, whose work calls either. They share some policies, and have others of their own. */
class App {
  readonly clock = new ManualClock();
  readonly tracker = new CallTracker();
  readonly policies: any[] = [];
  readonly pipelines: any[];
  readonly calls: any[] = [];
  readonly runs: any[] = [];
  readonly violations: string[] = [];
  isStoreUp = true;
  /** Runs inside the next listener or work, in the middle of whatever the engine is doing. */
  interruption: (() => void) | undefined = undefined;
  private seed = 1;
  private readonly random = () => (this.seed = (this.seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  readonly chaos = new Chaos(NO_CHAOS, { isSameName: Object.is, clock: this.clock, random: this.random });

  constructor(plan) {
    const store = tokenStore(this.clock);
    const sharedTokens = {
      fleet: { replicas: 2, present: 2, rank: 0, now: () => this.clock.now() },
      require() {},
      reserve: async (request) => (this.isStoreUp ? store.reserve(request) : undefined),
    };
    const app = { tracker: this.tracker, sharedTokens, chaos: this.chaos };
    const members = DESCRIPTIONS.map((description) => {
      const { options = [], isShared } = plan[description.kind] ?? {};
      const built = options.slice(0, isShared ? 1 : 2).flatMap((given) => this.build(description, given) ?? []);
      for (const policy of built) this.policies.push(Object.assign(policy, { app, description }));
      return isShared ? [built[0], built[0]] : built;
    });
    const settings = { ...app, name: 'sms', clock: this.clock };
    const pipeline = (n) =>
      new PolicyPipeline(
        members.flatMap((both) => both[n] ?? []),
        settings,
      );
    this.pipelines = [0, 1].flatMap((n) => unlessRefused(() => pipeline(n)) ?? []);
  }

  get running() {
    return this.runs.filter((run) => !run.hasEnded);
  }

  get pending() {
    return this.calls.filter(({ state }) => state === 'pending');
  }

  call({ n, key }, { parent, instant, isAborted }: any = {}) {
    const controller = new AbortController();
    if (isAborted) controller.abort();
    const call = { controller, parent, state: 'pending' };
    this.calls.push(call);
    const work = (context) => this.work(call, context, instant);
    const start = () => pick(this.pipelines, n).execute(work, { key, signal: controller.signal, args: [call] });
    observe(parent ? parent.inside(start) : start(), call);
  }

  end(run, result) {
    run.hasEnded = true;
    (result === 'success' ? run.resolve : run.reject)(RESULTS[result]());
  }

  /** As an app does it. */
  reload(plan) {
    for (const [index, policy] of this.policies.entries()) {
      const { kind, config } = policy.description;
      const kept = Object.fromEntries((config.needRestart ?? []).map((option) => [option, policy.settings[option]]));
      const model = this.build(policy.description, { ...pick(plan[kind].options, index), ...kept });
      if (model) policy.reconfigure(model);
    }
    for (const policy of this.policies) policy.afterReload();
  }

  check() {
    assert.deepEqual(this.violations, []);
    const answers = this.pipelines.flatMap(({ durations }) => [...durations.counts]).reduce((sum, n) => sum + n);
    assert.equal(answers, this.calls.length - this.pending.length, 'each call is answered once');
    assert.equal(this.tracker.calls.length, this.pending.length, 'the app knows which calls are open');
    for (const { controller, state } of this.calls) {
      assert.ok(state !== 'pending' || !controller.signal.aborted, 'an abort ends a call at once');
      assert.equal(
        getEventListeners(controller.signal, 'abort').length,
        Number(state === 'pending'),
        'no listener leaks',
      );
    }
    if (this.pending.length === 0) assert.equal(this.clock.pendingTimers, 0, 'no timer leaks');
  }

  /** Lets work end as awaiting work would: after its nested calls. Work that was told to stop hangs to the last. */
  async finish() {
    this.interruption = undefined;
    for (let round = 0; this.pending.length > 0; round++) {
      assert.ok(round < 300, 'every call settles');
      const canEnd = (run) => !run.context?.signal.aborted && !this.pending.some(({ parent }) => parent === run);
      for (const run of this.running.filter(canEnd)) this.end(run, 'success');
      await this.clock.advance(100 * (round + 1));
      this.check();
    }
    for (const run of this.running) this.end(run, 'transient');
    await this.clock.advance(60_000);
    this.check();

    for (const { answered, ended } of permits)
      assert.deepEqual([answered, ended], [1, 1], 'every permit comes back, once');
    for (const policy of this.policies) {
      const { active = 0, queued = 0, abandoned = 0 } = policy.description.state?.(policy) ?? {};
      assert.deepEqual([active, queued, abandoned], [0, 0, 0], 'an idle policy holds nothing');
    }
  }

  private build({ type, options: spec }: any, given) {
    const handler = (_error, call) => this.work(call, undefined, undefined);
    const options = Object.entries(given).map(([option, value]) => [option, value === WORK ? handler : value]);
    const common = {
      clock: this.clock,
      onEvent: () => this.interrupt(),
      ...(spec.rules.random && { random: this.random }),
    };
    return unlessRefused(() => new type({ ...Object.fromEntries(options), ...common }));
  }

  private work(call, context, instant) {
    if (call.controller.signal.aborted) this.violations.push('no work begins for a caller who left');
    const run: any = { context, inside: AsyncResource.bind((step) => step()) };
    const working = new Promise((resolve, reject) => Object.assign(run, { resolve, reject }));
    this.runs.push(run);
    if (instant) this.end(run, instant);
    this.interrupt();
    return working;
  }

  private interrupt() {
    const { interruption } = this;
    this.interruption = undefined;
    try {
      interruption?.();
    } catch (error) {
      this.violations.push((error as Error).stack!);
    }
  }
}

/** How often each permit of the current app has been told of its attempt's two ends. */
const permits: { answered: number; ended: number }[] = [];
const { hold } = Attempt.prototype;
afterEach(() => void (Attempt.prototype.hold = hold));

function countPermits() {
  permits.length = 0;
  Attempt.prototype.hold = function (permit: any) {
    const told = { answered: 0, ended: 0 };
    permits.push(told);
    for (const end of Object.keys(told)) {
      const tell = permit[end].bind(permit);
      permit[end] = (...args) => (told[end]++, tell(...args));
    }
    hold.call(this, permit);
  };
}

/** Each with its weight. */
const STEPS = {
  call: [6, (app, step) => app.call(step)],
  nestedCall: [8, (app, step) => app.call(step, { parent: pick(app.running, step.m) })],
  instantCalls: [
    2,
    (app, step) => Array.from({ length: 1 + (step.m % 7) }, () => app.call(step, { instant: step.result })),
  ],
  abortedCall: [1, (app, step) => app.call(step, { parent: pick(app.running, step.m), isAborted: true })],
  end: [5, (app, { n, result }) => app.running.length > 0 && app.end(pick(app.running, n), result)],
  abort: [2, (app, { n }) => pick(app.pending, n)?.controller.abort()],
  reload: [2, (app, { n }, plans) => app.reload(pick(plans, n))],
  storeFlips: [1, (app) => (app.isStoreUp = !app.isStoreUp)],
  chaosFlips: [1, (app, { n }) => app.chaos.reconfigure({ ...NO_CHAOS, enabled: n % 2 === 0 })],
  shutDown: [1, (app, { n }) => [() => app.tracker.stopRetrying(), () => app.tracker.abortAll('shutdown')][n % 4]?.()],
  wait: [5, (app, { n }) => app.clock.advance(pick([1, 100, 100, 250, 1000, 5000], n))],
} as const;

const step = fc.record({
  kind: weighted(Object.fromEntries(Object.entries(STEPS).map(([kind, [weight]]) => [kind, weight]))),
  n: fc.nat(1000),
  m: fc.nat(1000),
  key: fc.constantFrom('a', 'a', 'b', 'c'),
  result: fc.constantFrom(...Object.keys(RESULTS)),
  /** `hurried`: the next step comes before any promise has settled. `inside`: it waits for a listener or for work. */
  timing: weighted({ settled: 3, hurried: 2, inside: 1 }),
});

/** Each run leaves out some kinds of step. With all of them, an abort or an end soon undoes any hang. */
const script = fc
  .tuple(fc.array(step, { maxLength: 60, size: 'max' }), fc.subarray(Object.keys(STEPS).slice(2)))
  .map(([steps, leftOut]) => steps.filter(({ kind }) => !leftOut.includes(kind)));

async function play(plans, steps) {
  countPermits();
  const app = new App(plans[0]);
  fc.pre(app.pipelines.length > 0);
  for (const step of steps) {
    const act = () => STEPS[step.kind][1](app, step, plans);
    if (step.kind === 'wait') await act();
    else if (step.timing === 'inside') app.interruption = act;
    else act();
    if (step.timing === 'hurried') continue;
    await settle();
    app.check();
  }
  await settle();
  await app.finish();
  return app.runs.length;
}

const pairs = DESCRIPTIONS.flatMap((first, n) => DESCRIPTIONS.slice(n + 1).map((second) => [first, second]));
const combinations = [...DESCRIPTIONS.map((description) => [description]), ...pairs, DESCRIPTIONS];

it.each(combinations.map((list) => [list.map(({ kind }) => kind).join(' + '), list] as const))(
  'every call settles and every permit comes back under %s',
  async (_title, descriptions) => {
    const entries = descriptions.map(({ kind, options: spec }) => {
      const options = optionsFor(spec);
      return [kind, fc.record({ options: fc.tuple(options, options), isShared: fc.boolean() })];
    });
    const plans = fc.array(fc.record(Object.fromEntries(entries)), { minLength: 3, maxLength: 3 });
    let runs = 0;
    const property = fc.asyncProperty(plans, script, async (plans, steps) => {
      runs += await play(plans, steps);
    });
    const numRuns = SEARCH.numRuns * (descriptions.length === 2 ? 0.5 : 4);
    await fc.assert(property, { ...SEARCH, numRuns });
    // Steps that reached no work would prove nothing.
    expect(runs).toBeGreaterThan(numRuns);
  },
  600_000,
);
