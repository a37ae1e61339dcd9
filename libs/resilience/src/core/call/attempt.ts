import type { Clock } from '../time/clock.js';
import { abortAll } from './abort.js';
import type { Call } from './call.js';
import { type AttemptContext, attemptStorage } from './context.js';
import type { WaitingLine } from './waiting-line.js';

type Outcome = 'pending' | 'succeeded' | 'failed' | 'refused' | 'aborted';

/** A policy's part in one attempt. The attempt's two ends differ when a time limit or an abort cuts it short. */
export interface Guard {
  /** Lets the attempt by, has it wait in a line, or returns the error that refuses it. */
  enter(attempt: Attempt): Error | void;
  /** An attempt that entered has its outcome. */
  answered?(attempt: Attempt): void;
  /** Its work is over, or never began. `wasAbandoned`: the work went on after the answer. */
  ended?(attempt: Attempt, wasAbandoned: boolean): void;
}

/** One try of a call: in through the guards, into the work, and back out through them. */
export class Attempt implements AttemptContext {
  outcome: Outcome = 'pending';
  /** The result, the error, or the abort's reason. */
  value: unknown = undefined;
  /** The work has begun and not ended, whether or not anyone still waits for it. */
  working = false;

  // What the guards note on it. Fields here cost less than an object for each guard.
  line: WaitingLine | undefined = undefined;
  previous: Attempt | undefined = undefined;
  next: Attempt | undefined = undefined;
  /** When it joined its line. */
  since = 0;
  holdsSlot = false;
  /** The breaker's phase that admitted it, and when. */
  phase: object | undefined = undefined;
  admittedAt = 0;

  private entered = 0;
  private paused = false;
  private interrupted = false;
  private controller: AbortController | undefined = undefined;
  private nested: Set<Call> | undefined = undefined;
  private timeSource: Clock | undefined = undefined;
  private time = 0;

  constructor(
    readonly call: Call,
    readonly attempt: number,
  ) {}

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.interrupted) this.controller.abort(this.value);
    return this.controller.signal;
  }

  /** The attempt whose work made this call, for as long as that work runs. */
  get parent(): Attempt | undefined {
    return this.call.parent?.working ? this.call.parent : undefined;
  }

  /** The time of this step. Guards share one reading, since a reading costs as much as a guard. */
  now(clock: Clock): number {
    if (this.timeSource !== clock) this.time = clock.now();
    this.timeSource = clock;
    return this.time;
  }

  /** Goes through the guards that are left, and then runs the work. */
  advance(): void {
    const { guards } = this.call.pipeline;
    while (this.outcome === 'pending' && !this.paused) {
      if (this.entered === guards.length) return this.run();
      const refusal = guards[this.entered++]!.enter(this);
      if (refusal) this.interrupt('refused', refusal);
    }
  }

  waitIn(line: WaitingLine): void {
    this.paused = true;
    line.add(this);
  }

  resume(): void {
    this.paused = false;
    this.timeSource = undefined;
    this.call.inCallerContext(() => this.advance());
  }

  /** Answers the attempt without waiting for its work, and tells that work to stop. */
  interrupt(outcome: Outcome, reason: unknown): void {
    if (this.outcome !== 'pending') return;
    this.interrupted = true;
    this.call.inCallerContext(() => this.answer(outcome, reason));
  }

  /** Aborts `call` along with this attempt. */
  adopt(call: Call): void {
    if (this.interrupted) call.abort(this.value);
    else (this.nested ??= new Set()).add(call);
  }

  disown(call: Call): void {
    this.nested?.delete(call);
  }

  private run(): void {
    this.working = true;
    this.call
      .keepContext()
      .runInAsyncScope(startWork, undefined, this)
      .then(
        (result) => this.finish('succeeded', result),
        (error: unknown) => this.finish('failed', error),
      );
  }

  private finish(outcome: Outcome, value: unknown): void {
    this.working = false;
    this.nested = undefined;
    if (this.outcome === 'pending') this.answer(outcome, value);
    else this.release(true);
  }

  private answer(outcome: Outcome, value: unknown): void {
    this.outcome = outcome;
    this.value = value;
    this.timeSource = undefined;
    this.line?.remove(this);
    if (this.nested) abortAll(this.nested, value);
    const { guards } = this.call.pipeline;
    for (let at = this.entered - 1; at >= 0; at--) guards[at]!.answered?.(this);
    this.call.conclude(this);
    if (this.working) this.controller?.abort(value);
    else this.release(false);
  }

  private release(wasAbandoned: boolean): void {
    const { guards } = this.call.pipeline;
    for (let at = this.entered - 1; at >= 0; at--) guards[at]!.ended?.(this, wasAbandoned);
  }
}

function startWork(attempt: Attempt): Promise<unknown> {
  // Leaving the scope undoes this. `run` would make a second context to undo it, which is costly on Node 24.
  attemptStorage.enterWith(attempt);
  const { work } = attempt.call;
  try {
    return Promise.resolve(work(attempt));
  } catch (error) {
    return Promise.reject(error);
  }
}
