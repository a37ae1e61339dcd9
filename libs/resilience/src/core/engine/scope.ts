import type { Clock } from '../time/clock.js';
import { type Abortable, abortAll } from './abort.js';
import { Context } from './context.js';
import type { Effects } from './effects.js';
import { ABORTS_LATE_CALLS_FOR, isInCallback, REFUSES_LATE_EFFECTS_FOR } from './late-work.js';
import type { Pass } from './pass.js';

/**
 * What an attempt is to the calls that its work makes. It is the work's async context, so every timer and socket
 * that the work opens keeps it alive: once the attempt is over, it must lead to nothing else of the call.
 */
export class Scope {
  /** What the work was given, until it ends. */
  context: Context | undefined;
  effects: Effects | undefined = undefined;
  /** True until the attempt's result has been acted on. */
  isOpen = true;
  /** A call that the work made was aborted or refused because the attempt is over. */
  hasStoppedCall = false;
  private nested: Set<Abortable> | undefined = undefined;
  private interruption: { reason: unknown; at: number } | undefined = undefined;
  /** When the attempt was given up for another or, if that is later, when its work ended. */
  private repeatedAt: number | undefined = undefined;

  constructor(
    readonly attempt: number,
    /** The attempt's call, and the newest of its passes, until it closes. */
    public call: object | undefined,
    public passes: Pass | undefined,
    /** The scope in which the attempt's call was made. */
    public outer: Scope | undefined,
    private readonly clock: Clock,
  ) {
    this.context = new Context(attempt);
  }

  /** The work runs, and its caller waits for it. */
  get isAwaited(): boolean {
    return this.context !== undefined && this.interruption === undefined;
  }

  /** Another attempt is doing this one's work, so an effect from here would happen twice. */
  get refusesEffects(): boolean {
    if (this.repeatedAt === undefined) return false;
    return this.context !== undefined || this.clock.now() - this.repeatedAt < REFUSES_LATE_EFFECTS_FOR;
  }

  /** Whether the code that runs now counts as the attempt's work, and so is aborted with it. */
  ownsRunningCode(): boolean {
    if (!this.context) return false;
    if (!this.interruption) return true;
    return this.clock.now() - this.interruption.at < ABORTS_LATE_CALLS_FOR && !isInCallback();
  }

  /** Aborts `call` along with the attempt, if its work made it. */
  adopt(call: Abortable): void {
    if (!this.ownsRunningCode()) return;
    if (this.interruption) {
      this.hasStoppedCall = true;
      return call.abort(this.interruption.reason);
    }
    this.nested ??= new Set();
    this.nested.add(call);
  }

  disown(call: Abortable): void {
    this.nested?.delete(call);
  }

  interrupt(reason: unknown): void {
    this.interruption = { reason, at: this.clock.now() };
    if (!this.nested?.size) return;
    this.hasStoppedCall = true;
    abortAll(this.nested, reason);
  }

  markRepeated(): void {
    this.repeatedAt = this.clock.now();
  }

  endWork(): void {
    this.context = undefined;
    this.nested = undefined;
    if (this.repeatedAt !== undefined) this.markRepeated();
  }

  close(): void {
    this.isOpen = false;
    this.call = undefined;
    this.passes = undefined;
    // A method that starts its own next call would otherwise build a chain without end.
    while (this.outer && !this.outer.isOpen && !this.outer.refusesEffects) this.outer = this.outer.outer;
  }
}

/** The scope and those around it, for as long as each one's work still runs and is waited for. */
export function* awaitedScopes(innermost: Scope | undefined): Generator<Scope> {
  for (let scope = innermost; scope?.isAwaited; scope = scope.outer) yield scope;
}
