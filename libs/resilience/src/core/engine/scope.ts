import { AsyncLocalStorage, AsyncResource, executionAsyncId, executionAsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import type { Clock } from '../time/clock.js';
import { type Abortable, abortAll } from './abort.js';
import { type AttemptContext, Context } from './context.js';
import { type EffectOutcome, Effects } from './effects.js';
import type { Permit } from './permit.js';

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
    /** The attempt's call, and the newest of its permits, until it closes. */
    public call: object | undefined,
    public permits: Permit | undefined,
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
    this.permits = undefined;
    // A method that starts its own next call would otherwise build a chain without end.
    while (this.outer && !this.outer.isOpen && !this.outer.refusesEffects) this.outer = this.outer.outer;
  }
}

/** The scope and those around it, for as long as each one's work still runs and is waited for. */
export function* awaitedScopes(innermost: Scope | undefined): Generator<Scope> {
  for (let scope = innermost; scope?.isAwaited; scope = scope.outer) yield scope;
}

/** @internal */
export const scopeStorage = new AsyncLocalStorage<Scope | undefined>();

/** The attempt that the calling code runs under. Undefined outside one, and once its work has ended. */
export function currentAttempt(): AttemptContext | undefined {
  return scopeStorage.getStore()?.context;
}

/** Runs `work` outside any attempt: it is not aborted with the current one, and its effects are not that one's. */
export function detached<T>(work: () => T): T {
  return scopeStorage.run(undefined, work);
}

/** @internal The signal that a request made now should abort with. Handlers of a socket left behind get none. */
export function inheritedSignal(): AbortSignal | undefined {
  const scope = scopeStorage.getStore();
  return scope?.ownsRunningCode() ? scope.context?.signal : undefined;
}

/** @internal An object that is the same for all the attempts that any retry around the calling code makes. */
export function outermostCall(): object | undefined {
  return [...awaitedScopes(scopeStorage.getStore())].at(-1)?.call;
}

// Code that runs in the async context of an attempt that is over may be that attempt's work, going on. It may as well
// be a handler of a pooled socket which the attempt happened to open. Nothing tells the two apart for certain, so
// what an attempt imposes on late calls wears off.

/** How long the work of an interrupted attempt is kept from making further calls. */
export const ABORTS_LATE_CALLS_FOR = 60_000;

/** How long what a repeated attempt left running is kept from having effects. `fetch` waits no longer for a reply. */
export const REFUSES_LATE_EFFECTS_FOR = 300_000;

/** Whether a socket, a timer or a stream is calling back, rather than work going on after an `await`. */
export function isInCallback(): boolean {
  // From Node 24, a promise's continuation has no async resource.
  if (executionAsyncId() === 0) return false;
  const resource = executionAsyncResource();
  return !types.isPromise(resource) && !(resource instanceof AsyncResource);
}

// Node's own default, but in an object that is quicker to read.
const RESOURCE_OPTIONS = { requireManualDestroy: false };

/** The caller's async context, kept over a wait that a shared timer or another caller may end. */
export function captureContext(): AsyncResource {
  return new AsyncResource('ResilientCall', RESOURCE_OPTIONS);
}

/** Before Node 24, `enterWith` changes the resource that it runs in, so the caller's own scope is put back. */
export function runAsCaller(context: AsyncResource, origin: Scope | undefined, step: () => void): void {
  context.runInAsyncScope(() => scopeStorage.run(origin, step));
}

/** One call that is not idempotent. It is noted on the attempts around it, since its error may never reach them. */
export class Effect {
  /** Undefined when the call must not be made, because an attempt around it has been repeated. */
  static begin(name: string, origin: Scope | undefined): Effect | undefined {
    const enclosing: Scope[] = [];
    for (let scope = origin; scope; scope = scope.outer) {
      if (scope.refusesEffects) {
        scope.hasStoppedCall = true;
        return undefined;
      }
      enclosing.push(scope);
    }
    const notedIn = enclosing.map((scope) => (scope.effects ??= new Effects()));
    for (const effects of notedIn) effects.begin(name);
    return new Effect(name, notedIn);
  }

  private constructor(
    private readonly name: string,
    private readonly notedIn: readonly Effects[],
  ) {}

  end(outcome: EffectOutcome): void {
    for (const effects of this.notedIn) effects.end(this.name, outcome);
  }
}
