import { Attempt } from './engine/attempt.js';
import { Call, type RunResult } from './engine/call.js';
import { Context, type Work } from './engine/context.js';
import type { EffectJournal } from './engine/effects.js';
import { PolicyPipeline } from './engine/pipeline.js';
import { detached, type EnclosingCall, enclosingScopes, scopeStorage } from './engine/scope.js';

/** What the nested calls that are not idempotent have done so far, by their names. */
export interface NestedEffects {
  /** One that failed but may have happened, or that still runs. */
  readonly uncertain?: string | undefined;
  readonly succeeded?: string | undefined;
}

export interface Supervised<T> {
  readonly result: Promise<T>;
  readonly effects: NestedEffects;
  /** False while an abort has not reached the work, which has read no signal and had no call stopped. */
  readonly mayKnowOfAbort: boolean;
  /** Rejects `result` with the reason, and aborts the work's signal and its nested calls. */
  abort(reason: unknown): void;
}

const NO_JOURNAL: EffectJournal = { begin: () => undefined, end: () => {} };
const NO_POLICIES = new PolicyPipeline([], { name: 'supervised' });

/**
 * Runs one attempt for a caller that repeats failed work by itself, as jobs do. After a failure, what the work
 * left running may begin no call that is not idempotent.
 */
export function supervise<T>(work: Work<T>, options: { attempt: number; journal?: EffectJournal }): Supervised<T> {
  let attempt: Attempt;
  let context: Context | undefined;
  const result = new Promise<T>((resolve, reject) => {
    const call = detached(
      () =>
        new Call(NO_POLICIES, {
          work,
          options: { journal: NO_JOURNAL, ...options },
          trace: undefined,
          resolve,
          reject,
        }),
    );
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
    get effects(): NestedEffects {
      const marked = [...(attempt.call.effects?.allUnrepeatable() ?? [])].filter(({ kind }) => kind === 'marked');
      return {
        uncertain: marked.find(({ state }) => state !== 'done')?.name,
        succeeded: marked.find(({ state }) => state === 'done')?.name,
      };
    },
  };
}

/**
 * Runs a part of the current attempt's work, and then `record`. Once that has resolved the part will not run again, so
 * its effects no longer keep the attempts around it from being repeated.
 */
export async function runRecorded<T>(part: () => T | PromiseLike<T>, record: (result: T) => Promise<void>): Promise<T> {
  const around = scopeStorage.getStore();
  let own: EnclosingCall | undefined;
  const result = await NO_POLICIES.run(async () => {
    own = scopeStorage.getStore()?.call;
    return part();
  });
  await record(result);

  const effects = own?.effects;
  if (effects) for (const { call } of enclosingScopes(around)) call?.effects?.cover(effects);
  return result;
}
