import type { Clock } from '../time/clock.js';
import { type Abortable, abortAll } from './abort-watch.js';
import type { Call } from './call.js';
import { type AttemptContext, attemptStorage, detached } from './context.js';
import type { Pass } from './guard.js';

export type Outcome = 'pending' | 'succeeded' | 'failed' | 'refused' | 'aborted';

/** One try of a call: through the guards, into the work, and back out through the passes. */
export class Attempt implements AttemptContext {
  outcome: Outcome = 'pending';
  /** The result, the error, or the abort's reason. */
  value: unknown = undefined;
  /** The work has begun and not ended, whether or not anyone still waits for it. */
  working = false;
  /** The innermost pass; the others follow along `outer`. */
  pass: Pass | undefined = undefined;

  private entered = 0;
  private paused = false;
  private interrupted = false;
  private controller: AbortController | undefined = undefined;
  private nested: Set<Abortable> | undefined = undefined;
  private timeSource: Clock | undefined = undefined;
  private time = 0;

  constructor(
    readonly call: Call,
    readonly attempt: number,
  ) {}

  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.interrupted) this.controller.abort(this.value);
      else if (this.working) this.keepContextForListeners();
    }
    return this.controller.signal;
  }

  /** The attempt whose work made this call, for as long as that work runs. */
  get parent(): Attempt | undefined {
    const { parent } = this.call;
    return parent?.working ? parent : undefined;
  }

  /** The time of this step. Guards share one reading, since a reading costs as much as a guard. */
  now(clock: Clock): number {
    if (this.timeSource !== clock) {
      this.timeSource = clock;
      this.time = clock.now();
    }
    return this.time;
  }

  /** Goes through the guards that are left, and then runs the work. */
  advance(): void {
    const { guards } = this.call.plan;
    while (this.outcome === 'pending' && !this.paused) {
      const guard = guards[this.entered++];
      if (!guard) return this.run();
      const pass = guard.enter(this);
      if (pass) this.hold(pass);
    }
  }

  pause(): void {
    this.paused = true;
    this.call.keepContext();
  }

  resume(): void {
    this.paused = false;
    this.timeSource = undefined;
    this.call.inCallerContext(() => this.advance());
  }

  refuse(error: Error): void {
    this.interrupt('refused', error);
  }

  /** Answers the attempt without waiting for its work, and tells that work to stop. */
  interrupt(outcome: Outcome, reason: unknown): void {
    if (this.outcome !== 'pending') return;
    this.interrupted = true;
    this.call.inCallerContext(() => this.answer(outcome, reason));
  }

  /** Aborts `call` along with this attempt. */
  adopt(call: Abortable): void {
    if (this.interrupted) call.abort(this.value);
    else (this.nested ??= new Set()).add(call);
  }

  disown(call: Abortable): void {
    this.nested?.delete(call);
  }

  /** A time limit's timer is shared, so the signal's listeners would run in another caller's context. */
  private keepContextForListeners(): void {
    // A retry has kept the caller's context already, and must not go on in the work's.
    if (!this.call.plan.retry) detached(() => this.call.keepContext());
  }

  private hold(pass: Pass): void {
    if (this.outcome === 'pending') {
      pass.outer = this.pass;
      this.pass = pass;
    } else {
      // An event listener aborted the call while the guard was letting it in.
      pass.answered();
      pass.ended();
    }
  }

  private run(): void {
    this.working = true;
    attemptStorage.run(this, startWork, this).then(
      (result) => this.finish('succeeded', result),
      (error: unknown) => this.finish('failed', error),
    );
  }

  private finish(outcome: Outcome, value: unknown): void {
    this.working = false;
    this.nested = undefined;
    if (this.outcome === 'pending') this.answer(outcome, value);
    else this.release();
  }

  private answer(outcome: Outcome, value: unknown): void {
    this.outcome = outcome;
    this.value = value;
    this.timeSource = undefined;
    if (this.nested) abortAll(this.nested, value);
    for (let pass = this.pass; pass; pass = pass.outer) pass.answered();
    this.call.conclude(this);
    if (!this.working) this.release();
    else this.controller?.abort(value);
  }

  private release(): void {
    for (let pass = this.pass; pass; pass = pass.outer) pass.ended();
    this.pass = undefined;
  }
}

function startWork(attempt: Attempt): Promise<unknown> {
  const { work } = attempt.call;
  try {
    return Promise.resolve(work(attempt));
  } catch (error) {
    return Promise.reject(error);
  }
}
