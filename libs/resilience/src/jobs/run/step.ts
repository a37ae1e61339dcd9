import { inspect } from 'node:util';
import { fromEvent, isObservable, lastValueFrom, map, type Observable, takeUntil } from 'rxjs';
import { Effect } from '../../core/engine/effects.js';
import { intercepted } from '../../core/engine/interceptor.js';
import { wasRedirected, watchRedirects } from '../../core/engine/redirects.js';
import {
  awaitedScopes,
  currentAttempt,
  enclosingScopes,
  noteStoppedCall,
  type Scope,
  scopeStorage,
} from '../../core/engine/scope.js';
import { PermanentError } from '../../core/failure/permanent.error.js';
import { markUncertain } from '../../core/failure/uncertain-errors.js';
import { readOptions } from '../../core/options/read-options.js';
import { flag } from '../../core/options/rules.js';
import { sendAsEffect } from '../../core/outgoing.js';
import { replayEffect, supervise, type Supervised } from '../../core/supervise.js';
import { type StoredStep, stepsIn } from '../journal.js';
import { encode } from '../storable.js';
import { type EnclosingStep, type RunJournal, stepsByScope } from './run-journal.js';

const LONGEST_NAME = 200;

export interface StepOptions {
  /**
   * False: the step must not happen twice. If it fails or is cut short and may have happened, the job is `uncertain`.
   * True: it checks first, so it is repeated even after an `idempotent: false` call inside it. Default: neither.
   */
  idempotent?: boolean | undefined;
}

type StepWork<T> = () => T | Observable<T> | PromiseLike<T | Observable<T>>;

interface Step<T> extends EnclosingStep {
  readonly work: StepWork<T>;
}

/** The attempts that some code runs under, each by its call. */
type Attempts = ReadonlyMap<object | undefined, Scope>;

const stepsByRun = new WeakMap<Scope, Steps | 'over'>();

/**
 * Inside a job, runs `work` and stores its JSON result. A later run of that job gets the result without calling `work`.
 * Outside a job, it stores nothing.
 */
export async function step<T>(name: string, work: StepWork<T>, options: StepOptions = {}): Promise<T> {
  if (typeof name !== 'string' || name === '' || name.length > LONGEST_NAME) {
    throw new PermanentError(
      `A step's name must be 1 to ${LONGEST_NAME} characters, not ${inspect(name, { depth: -1 })}.`,
    );
  }
  if (typeof work !== 'function') throw new PermanentError(`The step "${name}" needs a function, not its result.`);
  const { idempotent } = readOptions(`The step "${name}"`, { idempotent: flag }, options);

  const scopes = [...enclosingScopes(scopeStorage.getStore())];
  const isInFallback = scopes.some(({ call }) => call?.isFallingBack);
  for (const scope of scopes) {
    const steps = stepsByRun.get(scope);
    if (steps instanceof Steps) return steps.run({ name, work, idempotent, isInFallback });
    if (steps && scope.refusesEffects) throw tooLate(name, scope);
  }
  return perform({ name, work, idempotent, isInFallback });
}

/** An Observable does nothing until it is subscribed to, so it is run to its last value, or until the attempt aborts. */
export async function outcomeOf<T>(returned: ReturnType<StepWork<T>>): Promise<T> {
  const value = await returned;
  if (!isObservable(value)) return value as T;

  const signal = currentAttempt()?.signal ?? new AbortController().signal;
  signal.throwIfAborted();
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(value.pipe(takeUntil(aborted)), { defaultValue: undefined }) as Promise<T>;
}

/** The steps of one run of a job. */
export class Steps {
  /** A stored step that was skipped holds a marked effect. */
  hasReplayedMarked = false;
  private readonly usedIn = new Map<string, Attempts>();
  private stored: Map<string, StoredStep> | undefined;

  constructor(
    private readonly jobType: string,
    private readonly journal: RunJournal,
    private readonly scope: Scope,
  ) {
    stepsByRun.set(scope, this);
  }

  /** A socket that the run opened keeps its scope alive, which must not keep the job too. */
  close(): void {
    stepsByRun.set(this.scope, 'over');
  }

  run<T>(step: Step<T>): Promise<T> {
    this.takeName(step.name);
    return this.journal.track(this.replayOrPerform(step));
  }

  private async replayOrPerform<T>(step: Step<T>): Promise<T> {
    const { name } = step;
    try {
      this.stored ??= stepsIn(await this.journal.read());
      const stored = this.stored.get(name);
      if (stored?.holdsMarked) this.hasReplayedMarked = true;
      if (stored?.holdsEffect) replayEffect(labelOf(name));
      if (stored) return stored.result === undefined ? (undefined as T) : JSON.parse(stored.result);

      if (!this.scope.isAwaited) throw tooLate(name, this.scope);
      this.journal.requireLease();
      // Tracked by itself, since a time limit may end the wait for it and not the work.
      return await supervise((attempt) => this.journal.track(this.performAndStore(step, attempt)));
    } catch (error) {
      if (!step.isInFallback && !this.journal.isUnsettled(name)) this.usedIn.delete(name);
      throw error;
    }
  }

  private async performAndStore<T>(step: Step<T>, attempt: Supervised): Promise<T> {
    const { name, idempotent, isInFallback } = step;
    const { scope } = attempt;
    stepsByScope.set(scope, { name, idempotent, isInFallback });
    try {
      const value = await perform(step);
      // It may be half done. A marked step cannot run again, so it is believed unless one of its calls was stopped.
      const mayHaveSeenAbort = !scope.isAwaited && scope.hasGivenSignal;
      if (scope.hasStoppedCall || (mayHaveSeenAbort && idempotent !== false)) return value;

      const { json, problem } = encode(value);
      if (problem) throw new PermanentError(`The step "${name}" has run, but cannot be stored: its result ${problem}.`);
      const holdsEffect = attempt.effects.any !== undefined;
      await this.journal.storeStep(name, holdsEffect, json);
      this.stored!.set(name, { result: json, holdsEffect });
      if (!isInFallback) attempt.coverEffects();
      return value;
    } catch (error) {
      if (idempotent) attempt.coverEffects();
      throw error;
    }
  }

  /** In a loop, every pass but the first would be skipped in silence. */
  private takeName(name: string): void {
    const attempts = new Map([...awaitedScopes(scopeStorage.getStore())].map((scope) => [scope.call, scope]));
    const earlier = this.usedIn.get(name);
    if (!earlier || isLaterAttempt(attempts, earlier)) return void this.usedIn.set(name, attempts);

    if (this.journal.isUnsettled(name)) {
      throw new PermanentError(`The step "${name}" is not run again: it may have had its effect.`);
    }
    throw new PermanentError(`${this.jobType} has two steps named "${name}". Give each a name of its own.`);
  }
}

function perform<T>({ name, work, idempotent }: Step<T>): Promise<T> {
  if (idempotent !== false) return intercepted(labelOf(name), () => outcomeOf(work()));

  const scope = scopeStorage.getStore();
  const wasAwaited = scope?.isAwaited;
  const effect = new Effect(labelOf(name), 'marked');
  return sendAsEffect(effect, [], async () => {
    // An abort may have come while the effect was being noted.
    if (wasAwaited && !scope!.isAwaited) throw tooLate(name, scope!);
    watchRedirects(effect);
    try {
      return await outcomeOf(work());
    } catch (error) {
      if (wasRedirected(scope)) markUncertain(error);
      throw error;
    }
  });
}

function labelOf(name: string): string {
  return `the step "${name}"`;
}

/** Work that goes on after this error has not done all that it should. */
function tooLate(name: string, over: Scope): PermanentError {
  noteStoppedCall(scopeStorage.getStore(), over);
  return new PermanentError(`The step "${name}" came after its run was over.`);
}

/** Whether a retry or a hedge inside the job is going through the same code again. */
function isLaterAttempt(attempts: Attempts, earlier: Attempts): boolean {
  return [...attempts].some(([call, scope]) => earlier.has(call) && earlier.get(call) !== scope);
}
