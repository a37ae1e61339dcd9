import { AsyncLocalStorage, AsyncResource, executionAsyncId, executionAsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import type { Classifiers } from '../failure/classifier.js';
import { PermanentError } from '../failure/permanent.error.js';
import type { Clock } from '../time/clock.js';
import { type Abortable, abortAll } from './abort.js';
import { type Effect, type EffectJournal, Effects } from './effects.js';

// Code that runs in the async context of an attempt that is over may be that attempt's work, going on. It may as well
// be a handler of a pooled socket which the attempt happened to open. Nothing tells the two apart for certain, so
// what an attempt imposes on late calls wears off.

/** How long the work of an interrupted attempt is kept from making further calls. */
const ABORTS_LATE_CALLS_FOR = 60_000;
/** How long what a superseded attempt left running is kept from having effects. `fetch` waits no longer for a reply. */
const REFUSES_LATE_EFFECTS_FOR = 300_000;

// Node's own default, but in an object that is quicker to read.
const RESOURCE_OPTIONS = { requireManualDestroy: false };

/** @internal */
export const scopeStorage = new AsyncLocalStorage<Scope | undefined>();

/** What guarded work knows of the attempt that runs it. */
export interface AttemptContext {
  /** The nearest retry's attempt, from 1. */
  readonly attempt: number;
  /** Aborts when the attempt's time limit expires or its caller gives up. It is made when first read. */
  readonly signal: AbortSignal;
}

/** Its fields are truly private, so that user code sees nothing of the engine. */
class Context implements AttemptContext {
  readonly attempt: number;
  readonly #scope: Scope;
  #signal: AbortSignal | undefined;

  constructor(scope: Scope) {
    this.attempt = scope.attempt;
    this.#scope = scope;
  }

  get signal(): AbortSignal {
    return (this.#signal ??= this.#scope.newSignal());
  }
}

/** What a call is to the work that runs under it. */
export interface EnclosingCall {
  effects?: Effects | undefined;
  /** Its running attempt, if the call is marked `idempotent: false`. */
  readonly effect?: Effect | undefined;
  readonly journal?: EffectJournal | undefined;
  readonly mayRetry?: boolean;
  readonly mayFallBack?: boolean;
  /** Its work has failed, and the fallback's handler runs instead. */
  readonly isFallingBack?: boolean;
  readonly allClassifiers?: Classifiers;
  /** Throws if the effect must not begin in this attempt. */
  admit?(effect: Effect, scope: Scope): void;
}

/**
 * What an attempt is to the calls that its work makes. It is the work's async context, so every timer and socket
 * that the work opens keeps it alive: once the attempt is over, it must lead to nothing else of the call.
 */
export class Scope {
  /** What the work was given, until it ends. */
  context: AttemptContext | undefined = new Context(this);
  /** The newest of the attempt's permits, until its result has been acted on. */
  permits: object | undefined = undefined;
  /** When its time limit ends, on its clock. */
  expiresAt: number | undefined = undefined;
  /** A call that the work made was aborted or refused because the attempt is over. */
  hasStoppedCall = false;
  hasGivenSignal = false;
  private controller: AbortController | undefined = undefined;
  private nested: Set<Abortable> | undefined = undefined;
  /** Attempts under it that have been answered, while their work or their calls go on. */
  private leftRunning = 0;
  private isLeftRunning = false;
  private interruption: { reason: unknown; at: number } | undefined = undefined;
  /** When the attempt was given up for another or, if that is later, when all that ran under it ended. */
  private supersededAt: number | undefined = undefined;

  constructor(
    readonly attempt: number,
    /** The attempt's call, until its result has been acted on. */
    public call: EnclosingCall | undefined,
    /** The scope in which the attempt's call was made. */
    public outer: Scope | undefined,
    private readonly clock: Clock,
  ) {}

  /** The work runs, and its caller waits for it. */
  get isAwaited(): boolean {
    return this.context !== undefined && this.interruption === undefined;
  }

  get timeLeft(): number {
    return this.expiresAt === undefined ? Infinity : this.expiresAt - this.clock.now();
  }

  /** Another attempt is doing this one's work, so an effect from here would happen twice. */
  get refusesEffects(): boolean {
    if (this.supersededAt === undefined) return false;
    return this.isRunning || this.clock.now() - this.supersededAt < REFUSES_LATE_EFFECTS_FOR;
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
    if (this.nested?.delete(call)) this.noteEnd();
  }

  interrupt(reason: unknown): void {
    this.interruption = { reason, at: this.clock.now() };
    if (!this.nested?.size) return;
    this.hasStoppedCall = true;
    abortAll(this.nested, reason);
  }

  /** A controller costs more than all the rest of a call, so only work that reads its signal gets one. */
  newSignal(): AbortSignal {
    this.hasGivenSignal = true;
    if (this.interruption) return AbortSignal.abort(this.interruption.reason);
    const controller = new AbortController();
    if (this.context) this.controller = controller;
    return controller.signal;
  }

  /** Tells the work of its interruption. */
  abortSignal(): void {
    this.controller?.abort(this.interruption!.reason);
  }

  supersede(): void {
    this.supersededAt = this.clock.now();
  }

  endWork(): void {
    this.context = undefined;
    this.controller = undefined;
    this.noteEnd();
  }

  close(): void {
    if (!this.call) return;
    this.call = undefined;
    this.permits = undefined;
    // A method that starts its own next call would otherwise build a chain without end.
    while (this.outer && !this.outer.call && !this.outer.refusesEffects) this.outer = this.outer.outer;
    if (!this.outer || !this.isRunning) return;
    this.isLeftRunning = true;
    this.outer.leftRunning++;
  }

  private get isRunning(): boolean {
    return this.context !== undefined || Boolean(this.nested?.size) || this.leftRunning > 0;
  }

  /** Something that ran in the scope has ended. It may have been the last that ran under those around it too. */
  private noteEnd(): void {
    let outer = this.releaseOuter();
    while (outer) outer = outer.releaseOuter();
  }

  /** Gives the outer scope, if this one was left running and has now stopped. */
  private releaseOuter(): Scope | undefined {
    if (this.supersededAt !== undefined) this.supersede();
    if (!this.isLeftRunning || this.isRunning) return undefined;
    this.isLeftRunning = false;
    this.outer!.leftRunning--;
    return this.outer;
  }
}

/** The attempt that the calling code runs under. Undefined outside one, and once its work has ended. */
export function currentAttempt(): AttemptContext | undefined {
  return scopeStorage.getStore()?.context;
}

/** Runs `work` outside any attempt: it is not aborted with the current one, and its effects are not that one's. */
export function detached<T>(work: () => T): T {
  return scopeStorage.run(undefined, work);
}

/** The scope and all those around it. */
export function* enclosingScopes(innermost: Scope | undefined): Generator<Scope> {
  for (let scope = innermost; scope; scope = scope.outer) yield scope;
}

/** The scope and those around it, for as long as each one's work still runs and is waited for. */
export function* awaitedScopes(innermost: Scope | undefined): Generator<Scope> {
  for (let scope = innermost; scope?.isAwaited; scope = scope.outer) yield scope;
}

/** A call made in `origin` was refused because `over` is over, so the work between the two is not whole. */
export function noteStoppedCall(origin: Scope | undefined, over?: Scope): void {
  for (const scope of enclosingScopes(origin)) {
    scope.hasStoppedCall = true;
    if (scope === over) return;
  }
}

/** Tells the calls around a marked call that it has been made. Call the result when it has ended. */
export function expectEffect(origin: Scope | undefined): () => void {
  const calls = [...enclosingScopes(origin)].flatMap(({ call }) => call ?? []);
  const around = calls.map((call) => (call.effects ??= new Effects()));
  for (const effects of around) {
    effects.expected++;
    effects.hasReachedMarked = true;
  }
  return () => {
    for (const effects of around) effects.expected--;
  };
}

/** Notes an effect on every call around it, or throws if it must not begin. The effect waits for a promise. */
export function beginEffect(effect: Effect, origin: Scope | undefined): Promise<void> | undefined {
  const scopes = [...enclosingScopes(origin)];
  const superseded = scopes.find((scope) => scope.refusesEffects);
  if (superseded) {
    noteStoppedCall(origin, superseded);
    throw new PermanentError(
      `${effect.name} was not called: it is not idempotent, and the attempt that began it has been given up for another. ` +
        'If it is no part of that attempt, call it inside detached().',
    );
  }

  const seenBy = new Map<EnclosingCall, Effect>();
  let seen = effect;
  for (const scope of scopes) {
    if (!scope.call) continue;
    scope.call.admit?.(seen, scope);
    seenBy.set(scope.call, seen);
    if (seen.keyed && scope.call.mayFallBack) seen = seen.outsideFallback();
  }
  // Only once no call has refused it.
  for (const [call, seen] of seenBy) (call.effects ??= new Effects()).add(seen);

  const calls = [...seenBy.keys()];
  effect.parent = calls.find((call) => call.effect)?.effect;

  const journal = calls.find((call) => call.journal)?.journal;
  if (journal) effect.observe(journal);
  return journal?.begin(effect);
}

/** The caller's async context, kept over a wait that a shared timer or another caller may end. */
export function captureContext(): AsyncResource {
  return new AsyncResource('ResilientCall', RESOURCE_OPTIONS);
}

/** Before Node 24, `enterWith` changes the resource that it runs in, so the caller's own scope is put back. */
export function runAsCaller(context: AsyncResource, origin: Scope | undefined, step: () => void): void {
  context.runInAsyncScope(() => scopeStorage.run(origin, step));
}

/** Whether a socket, a timer or a stream is calling back, rather than work going on after an `await`. */
function isInCallback(): boolean {
  // From Node 24, a promise's continuation has no async resource.
  if (executionAsyncId() === 0) return false;
  const resource = executionAsyncResource();
  return !types.isPromise(resource) && !(resource instanceof AsyncResource);
}
