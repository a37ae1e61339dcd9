// What the retry, the hedge and the fallback share to keep an effect from happening twice.
import { warnOnce } from '../call-safely.js';
import type { Call, Result } from '../engine/call.js';
import type { Series } from '../engine/description.js';
import type { Effect, KeyedRequest } from '../engine/effects.js';
import type { LogLine } from '../engine/events.js';
import { Policy } from '../engine/policy.js';
import type { Scope } from '../engine/scope.js';
import { failureOf } from '../failure/classify.js';
import { isUncertain } from '../failure/failure.js';
import { PermanentError } from '../failure/permanent.error.js';
import { isMarkedUncertain, markUncertain } from '../failure/uncertain-errors.js';

declare module '../engine/events.js' {
  interface PolicyEvents {
    'nested-effect': NestedEffectEvent;
  }
}

type Repeat = 'retry' | 'hedge' | 'fallback';

/** A call that loops for days must not grow. Its further requests count as having no key. */
const MOST_KEYS = 10_000;

const NOT_REPEATED = { retry: 'is not retried', hedge: 'is not hedged', fallback: 'does not fall back' };
const USE_OWN_KEY = "Make the key from your own data, such as the payment's id, so that every attempt sends the same.";

/** Published when an effect under a call stops its retry, hedge or fallback, and once when a retry repeats a success. */
export class NestedEffectEvent {
  readonly type = 'nested-effect';

  constructor(
    readonly method: string,
    /** The call that has `idempotent: false`, or the request. */
    readonly nested: string,
    readonly effect: 'uncertain' | 'succeeded',
    /** The retry says `idempotent: true`, and went ahead. */
    readonly retried: boolean,
    /** What was stopped and why, and how to allow it. */
    readonly message?: string,
  ) {}

  /** @internal */
  toLogLine(): LogLine | undefined {
    const { method, nested, effect, message } = this;
    if (message === undefined) return undefined;
    return {
      level: 'warn',
      source: `the effects under ${method}`,
      message,
      fields: { policy: method, nested, effect },
    };
  }
}

/** A policy that does a call's work again, or has something else do it. */
export abstract class RepeatingPolicy extends Policy {
  /** @internal */
  declare readonly settings: { readonly idempotent?: boolean | undefined };
  /** @internal */
  abstract readonly repeat: Repeat;
  /** @internal */
  stoppedByEffects = 0;

  /** @internal It has declared that the work checks before it acts. */
  get ignoresEffects(): boolean {
    return this.settings.idempotent === true;
  }

  /** @internal Whether an attempt that did not succeed may have happened, with no answer to say so. */
  leavesDoubt({ outcome, value, scope }: Result, call: Call): boolean {
    // An abort's reason is the caller's, and may carry the mark of another call.
    if (outcome === 'aborted') return scope !== undefined;
    return scope ? isUncertain(failureOf(value, call.classifiersWith(this.classifiers))) : isMarkedUncertain(value);
  }

  /** @internal The attempt has been given up for another, so what it left running may begin no effect. */
  supersede(scope: Scope | undefined): void {
    if (!this.ignoresEffects) scope?.supersede();
  }

  /** @internal Whether an effect under the call forbids the repeat. That is reported. */
  isStoppedBy(effect: Effect | undefined, call: Call): boolean {
    if (!effect || this.ignoresEffects) return false;
    this.reportStop(call, effect);
    return true;
  }

  /** @internal */
  reportStop({ pipeline }: Call, effect: Effect, advice = adviceOn(effect, this.repeat)): void {
    const isDone = effect.state === 'done';
    const reason = `${effect.name}, which is not idempotent, ${isDone ? 'has succeeded' : 'may have had its effect'}`;
    const message = `${pipeline.name} ${NOT_REPEATED[this.repeat]}, since ${reason}. ${advice}`;

    this.stoppedByEffects++;
    const event = new NestedEffectEvent(pipeline.name, effect.name, isDone ? 'succeeded' : 'uncertain', false, message);
    this.publish(event, pipeline);
    if (!this.onEvent && !pipeline.onEvent) warnOnce(this, message);
  }
}

function adviceOn({ kind, isUnderFallback }: Effect, repeat: Repeat): string {
  const ifItChecks = `say idempotent: true on its ${repeat} if that checks before it acts`;
  if (kind === 'marked') return `To allow it, ${ifItChecks}.`;
  if (isUnderFallback && repeat !== 'fallback')
    return `Its key is no help, since a repeat could take a fallback. Put the ${repeat} on the method that has the fallback.`;
  if (repeat === 'fallback')
    return `To allow it, say idempotent: true on a request that is safe to repeat, or ${ifItChecks}.`;
  return 'To allow it, send an Idempotency-Key, or say idempotent: true on a request that is safe to repeat.';
}

export function stoppedSeries(repeat: Repeat): Series<RepeatingPolicy> {
  return {
    name: `${repeat}_stopped_total`,
    help: `Calls that got no ${repeat}, because an effect in them was done or uncertain.`,
    value: ({ stoppedByEffects }) => stoppedByEffects,
  };
}

/** The keys that the attempts of one call have sent. A key that is made anew in each attempt protects nothing. */
export class SentKeys {
  private readonly byAttempt = new Map<Scope, Map<string, Effect>>();

  constructor(
    private readonly policy: RepeatingPolicy,
    private readonly call: Call,
  ) {}

  /** Throws if the request takes the place of another attempt's, under a new key. */
  admit(effect: Effect, attempt: Scope): void {
    const request = effect.keyed;
    if (!request) return;
    const own = this.byAttempt.get(attempt) ?? new Map<string, Effect>();
    const others = [...this.byAttempt.values()].filter((sent) => sent !== own);
    const id = `${request.key} ${request.target}`;

    const isNewKey = !own.has(id) && !others.some((sent) => sent.has(id));
    const replaced = isNewKey ? findReplaced(request, own, others) : undefined;
    if (replaced) throw this.refuse(replaced);

    if (own.size >= MOST_KEYS) effect.keyed = undefined;
    // A repeat that is refused must not hide the first request.
    else if ((own.get(id)?.state ?? 'none') === 'none') own.set(id, effect);
    this.byAttempt.set(attempt, own);
  }

  private refuse(replaced: Effect): Error {
    this.policy.reportStop(this.call, replaced, `It came again under a new Idempotency-Key. ${USE_OWN_KEY}`);
    const error = new PermanentError(
      `${replaced.name} was not sent: an earlier attempt has sent it under another Idempotency-Key. ${USE_OWN_KEY} ` +
        'If the method skips what is already done, say idempotent: true on it.',
    );
    markUncertain(error);
    return error;
  }
}

/**
 * An earlier request that this attempt has not sent again. A body that differs may only hold the time, so it counts as
 * another request only once the earlier one is done, and this attempt has shown that its keys do not change.
 */
function findReplaced(
  request: KeyedRequest,
  own: Map<string, Effect>,
  others: Map<string, Effect>[],
): Effect | undefined {
  const hasReusedKey = others.some((sent) => [...own.keys()].some((id) => sent.has(id)));
  for (const sent of others) {
    for (const [id, earlier] of sent) {
      if (own.has(id) || earlier.state === 'none' || earlier.keyed?.target !== request.target) continue;
      const isAnother = hasReusedKey && earlier.state === 'done' && earlier.keyed.body !== request.body;
      if (!isAnother) return earlier;
    }
  }
  return undefined;
}
