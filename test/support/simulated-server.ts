import { Admission, type Priority } from '../../libs/resilience/src/load-shedding/admission.js';
import type { EventLoop } from '../../libs/resilience/src/load-shedding/event-loop.js';

/** What Node itself spends, in milliseconds. */
const COST = { turn: 0.005, accept: 0.05, read: 0.03, refuse: 0.03 };

/** A rationed process runs for the first half of each period, as under a container's CPU limit. */
const RATION = { periodMs: 100, runMs: 50 };

/** One step of a handler. */
export type Step = { compute: number } | { wait: number };

export interface Call {
  readonly at: number;
  readonly steps: Step[];
  readonly priority?: Priority;
  readonly isProbe?: boolean;
  readonly newConnection?: boolean;
  readonly leavesAt?: number;
  outcome?: 'served' | 'refused';
  startedAt?: number;
  latency?: number;
}

/**
 * The real `Admission` in a model of Node's event loop, on a clock that only work and waiting move.
 * A turn runs the due timers, accepts one connection, reads every request that has come, and runs the immediates.
 */
export class SimulatedServer implements EventLoop {
  private time = 0;
  private idleMs = 0;
  private readonly timers: { at: number; callback: () => void }[] = [];
  private readonly immediates: (() => void)[] = [];
  private readonly ticks: (() => void)[] = [];
  private readonly unaccepted: Call[] = [];
  private readonly unread: Call[] = [];
  overloads = 0;
  mostWaiting = 0;
  readonly admission = new Admission(this, () => this.overloads++);

  constructor(private readonly options: { isRationed?: boolean } = {}) {}

  now() {
    return this.time;
  }

  idleTime() {
    return this.idleMs;
  }

  atEndOfTurn(callback: () => void) {
    this.immediates.push(callback);
  }

  afterPromises(callback: () => void) {
    this.ticks.push(callback);
  }

  after(delayMs: number, callback: () => void) {
    const at = this.time + Math.ceil(delayMs);
    this.timers.splice(this.timers.findLastIndex((timer) => timer.at <= at) + 1, 0, { at, callback });
  }

  /** Keeps the loop busy. */
  compute(ms: number) {
    if (!this.options.isRationed) return void (this.time += ms);
    const usedMs = (this.time % RATION.periodMs) + ms;
    this.time += ms + Math.floor(usedMs / RATION.runMs) * (RATION.periodMs - RATION.runMs);
  }

  /** The first moment from `time` on at which the process runs. */
  private runnableAt(time: number) {
    const intoPeriod = time % RATION.periodMs;
    return this.options.isRationed && intoPeriod >= RATION.runMs ? time - intoPeriod + RATION.periodMs : time;
  }

  /** Runs until nothing is left to do, and writes each call's outcome into it. */
  run(calls: Call[]): void {
    const coming = calls.toSorted((one, other) => other.at - one.at);
    while (this.awaitWork(coming.at(-1))) {
      this.compute(COST.turn);
      this.runTimers();
      while (coming.length > 0 && coming.at(-1)!.at <= this.time) this.arrive(coming.pop()!);
      this.poll();
      for (const immediate of this.immediates.splice(0)) this.runCallback(immediate);
    }
  }

  private awaitWork(next: Call | undefined): boolean {
    if (this.immediates.length + this.unaccepted.length + this.unread.length > 0) return true;
    const dueAt = Math.min(next?.at ?? Infinity, this.timers[0]?.at ?? Infinity);
    if (dueAt === Infinity) return false;
    const wakeAt = this.runnableAt(Math.max(dueAt, this.time));
    this.idleMs += wakeAt - this.time;
    this.time = wakeAt;
    return true;
  }

  private runTimers() {
    const due = this.timers.findLastIndex(({ at }) => at <= this.time) + 1;
    for (const { callback } of this.timers.splice(0, due)) this.runCallback(callback);
  }

  private runCallback(callback: () => void) {
    callback();
    while (this.ticks.length > 0) this.ticks.shift()!();
  }

  private arrive(call: Call) {
    (call.newConnection ? this.unaccepted : this.unread).push(call);
  }

  private poll() {
    for (const call of this.unread.splice(0)) this.read(call);
    if (this.unaccepted.length === 0) return;
    this.compute(COST.accept);
    this.admission.noteConnection();
    this.unread.push(this.unaccepted.shift()!);
  }

  private read(call: Call) {
    this.compute(COST.read);
    const { priority = 'normal', leavesAt = Infinity } = call;
    if (call.isProbe || this.admission.tryAdmit(priority)) return this.start(call);

    this.admission.enqueue({
      priority,
      since: this.time,
      isAbandoned: () => this.time >= leavesAt,
      start: () => this.start(call),
      refuse: () => this.refuse(call),
    });
    this.mostWaiting = Math.max(this.mostWaiting, this.admission.waiting);
  }

  private start(call: Call) {
    call.startedAt = this.time;
    this.handle(call, call.steps);
  }

  private handle(call: Call, [step, ...rest]: Step[]): void {
    if (!step) return this.answer(call, 'served');
    if ('wait' in step) return this.after(step.wait, () => this.handle(call, rest));
    this.compute(step.compute);
    this.handle(call, rest);
  }

  private refuse(call: Call) {
    this.compute(COST.refuse);
    this.answer(call, 'refused');
  }

  private answer(call: Call, outcome: Call['outcome']) {
    call.outcome = outcome;
    call.latency = this.time - call.at;
    if (outcome === 'served' && !call.isProbe) this.admission.noteEnded();
  }
}

function seeded(seed: number) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** Calls at random intervals, the same for each seed. */
export function arrivals(perSecond: number, [from, to]: number[], call: Omit<Call, 'at'>, seed = 1): Call[] {
  const random = seeded(seed);
  const interval = () => (-Math.log(random()) * 1000) / perSecond;
  const calls: Call[] = [];
  for (let at = from! + interval(); at < to!; at += interval()) calls.push({ ...call, at });
  return calls;
}

/** A route's share of the requests, and what it does. */
export type Mix = { share: number; steps: Step[] }[];

export const computeMs = (steps: Step[]) =>
  steps.reduce((sum, step) => sum + ('compute' in step ? step.compute : 0), 0);

/** Requests a second that fill the loop. */
export function capacityOf(mix: Mix): number {
  return 1000 / mix.reduce((sum, { share, steps }) => sum + share * computeMs(steps), 0);
}

/** Sends each call to a route of the mix, at random. */
export function spreadOver(mix: Mix, calls: Call[], seed = 1): Call[] {
  const random = seeded(seed + 1_000_003);
  return calls.map((call) => {
    let left = random();
    const route = mix.find(({ share }) => (left -= share) < 0) ?? mix[0]!;
    return { ...call, steps: route.steps };
  });
}
