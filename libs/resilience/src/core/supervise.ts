// For callers that repeat failed work by themselves: a job, its steps, and an idempotent route.
import type { Call, ExecuteOptions } from './engine/call.js';
import { Effect, Effects } from './engine/effects.js';
import { PolicyPipeline } from './engine/pipeline.js';
import { enclosingScopes, scopeStorage } from './engine/scope.js';
import type { Classifiers } from './failure/classifier.js';

/** Gives a function that runs work as one attempt, with no policy. */
export function supervisorWith(classifiers: Classifiers) {
  const pipeline = new PolicyPipeline([], { name: 'supervised', classifiers });
  return <T>(work: (attempt: Supervised) => Promise<T>, options?: ExecuteOptions): Promise<T> =>
    pipeline.run(() => work(new Supervised()), options);
}

export const supervise = supervisorWith([]);

/** The attempt in which it was made. It keeps the call, which the scope lets go of at its end. */
export class Supervised {
  readonly scope = scopeStorage.getStore()!;
  private readonly call = this.scope.call as Call;

  get effects(): Effects {
    return this.call.effects ?? new Effects();
  }

  /** Aborts the work's signal and its nested calls. What it leaves running may begin no effect. */
  abort(reason: unknown): void {
    if (!this.scope.isAwaited) return;
    this.scope.supersede();
    this.call.abort(reason);
  }

  /** Its effects so far no longer keep the attempts around it from being repeated. */
  coverEffects(): void {
    for (const { call } of enclosingScopes(this.scope.outer)) call?.effects?.cover(this.effects);
  }
}

/**
 * Whether work that may have effects which we cannot see is safe to run again, now that it has thrown. Its last error
 * says nothing of what went before. But work that has come to a marked call is taken to mark all its effects.
 */
export function hadNoEffect(effects: Effects): boolean {
  return effects.hasReachedMarked && effects.any === undefined;
}

/** The calls around an effect that an earlier run has made hold it too, or a fallback would pay again. */
export function replayEffect(name: string): void {
  const effect = new Effect(name, 'marked');
  effect.end('done');
  for (const { call } of enclosingScopes(scopeStorage.getStore())) {
    if (call) (call.effects ??= new Effects()).addReplayed(effect);
  }
}
