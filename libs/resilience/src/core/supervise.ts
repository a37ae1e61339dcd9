// For callers that repeat failed work by themselves, as jobs do.
import { Attempt } from './engine/attempt.js';
import { Call, type CallSite, type RunResult } from './engine/call.js';
import { Context, type Work } from './engine/context.js';
import { Effect, type EffectJournal, Effects } from './engine/effects.js';
import { PolicyPipeline } from './engine/pipeline.js';
import { detached, enclosingScopes, type Scope, scopeStorage } from './engine/scope.js';
import type { Classifiers } from './failure/classifier.js';

const NO_POLICIES = new PolicyPipeline([], { name: 'supervised' });

export interface Supervised<T> {
  readonly result: Promise<T>;
  readonly effects: Effects;
  /** False while an abort has not reached the work, which has read no signal and had no call stopped. */
  readonly mayKnowOfAbort: boolean;
  /** Rejects `result` with the reason, and aborts the work's signal and its nested calls. */
  abort(reason: unknown): void;
}

export class Supervisor {
  private readonly site: CallSite;

  constructor(classifiers: Classifiers) {
    this.site = new PolicyPipeline([], { name: 'supervised', classifiers });
  }

  /** Runs one attempt. After a failure, what the work left running may begin no effect. */
  run<T>(work: Work<T>, options: { attempt: number; journal?: EffectJournal }): Supervised<T> {
    let attempt: Attempt;
    let context: Context | undefined;
    const result = new Promise<T>((resolve, reject) => {
      const call = detached(() => new Call(this.site, { work, options, trace: undefined, resolve, reject }));
      const conclude = (ending: RunResult): void => {
        if (ending.outcome !== 'succeeded') ending.scope?.supersede();
        call.conclude(ending);
      };
      attempt = new Attempt(call, { conclude }, options.attempt, [], work);
      call.start(attempt);
      context = attempt.scope?.context;
    });
    return {
      result,
      abort: (reason) => attempt.abort(reason),
      get mayKnowOfAbort(): boolean {
        return !context || Context.hasGivenSignal(context) || attempt.scope!.hasStoppedCall;
      },
      get effects(): Effects {
        return attempt.call.effects ?? new Effects();
      },
    };
  }
}

/**
 * Whether work that may have effects which we cannot see is safe to run again, now that it has thrown. Its last error
 * says nothing of what went before. But work that has come to a marked call is taken to mark all its effects.
 */
export function hadNoEffect(effects: Effects): boolean {
  return effects.hasReachedMarked && effects.any === undefined;
}

/** A part of an attempt's work with a scope of its own: a job's step. */
export interface Part {
  readonly scope: Scope;
  /** It was aborted and has read its signal, so it may have stopped halfway. */
  readonly mayHaveSeenAbort: boolean;
  readonly holdsEffect: boolean;
  /** Its effects so far no longer keep the attempts around it from being repeated. */
  coverEffects(): void;
}

export function runPart<T>(work: (part: Part) => Promise<T>): Promise<T> {
  const around = scopeStorage.getStore();
  return NO_POLICIES.run(() => {
    const scope = scopeStorage.getStore()!;
    const { call: own, context } = scope;
    return work({
      scope,
      get mayHaveSeenAbort(): boolean {
        return !scope.isAwaited && Context.hasGivenSignal(context!);
      },
      get holdsEffect(): boolean {
        return own?.effects?.any !== undefined;
      },
      coverEffects(): void {
        const effects = own?.effects;
        if (effects) for (const { call } of enclosingScopes(around)) call?.effects?.cover(effects);
      },
    });
  });
}

/** The calls around an effect that an earlier run has made hold it too, or a fallback would pay again. */
export function replayEffect(name: string): void {
  const effect = new Effect(name, 'marked');
  effect.end('done');
  for (const { call } of enclosingScopes(scopeStorage.getStore())) {
    if (call) (call.effects ??= new Effects()).addReplayed(effect);
  }
}
