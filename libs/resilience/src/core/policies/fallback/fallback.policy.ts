import { askPredicate } from '../../call-safely.js';
import { Attempt } from '../../engine/attempt.js';
import type { Call, Done, ExecuteOptions, Result, Work } from '../../engine/call.js';
import { type DecoratedMethod, describePolicy } from '../../engine/description.js';
import { option, type Options, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
import type { Next, PolicyParts } from '../../engine/pipeline.js';
import { describeError } from '../../failure/describe-error.js';
import { type ErrorMatcher, errorMatchers, isSelected } from '../../failure/error-filter.js';
import { markUncertain } from '../../failure/uncertain-errors.js';
import { callback, flag, type Rule, text } from '../../options/rules.js';
import { RepeatingPolicy, stoppedSeries } from '../repeats.js';

export interface FallbackOptions extends PolicyOptions {
  /** Gets the error and, on a method, that method's arguments and `this`. The caller gets what it returns or throws. */
  handler(error: unknown, ...args: never[]): unknown;
  /** Only these are answered. Default: all but permanent errors. */
  includes?: readonly ErrorMatcher[];
  /** These are never answered. */
  excludes?: readonly ErrorMatcher[];
  /** Narrows what is answered further. */
  when?(this: void, error: unknown): boolean;
  /** The handler checks before it acts, so it runs even when an effect in the call has happened or may have. */
  idempotent?: boolean;
}

type Handler = ((this: unknown, error: unknown, ...args: unknown[]) => unknown) | string;

const handler: Rule<Handler> = {
  expected: "a function or a method's name",
  read: (value) => (typeof value === 'function' ? (value as Handler) : text.read(value)),
};

const rules = {
  handler,
  includes: option(errorMatchers, 'Only these errors are answered. Unset: all but permanent errors.'),
  excludes: option(errorMatchers, 'These errors are never answered.'),
  when: callback<(error: unknown) => boolean>(),
  idempotent: flag,
};

const OPTIONS = optionsSpec('Fallback', rules, 'handler');

/** Gives the caller a handler's answer in place of an error. */
export class FallbackPolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: SettingsOf<typeof OPTIONS>;
  /** @internal */
  readonly repeat = 'fallback';
  /** @internal */
  readonly counts = { success: 0, failure: 0 };

  constructor(options: FallbackOptions) {
    super(OPTIONS, options);
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { around: (next) => (call, done) => this.around(call, next, done) };
  }

  private around(call: Call, next: Next, done: Done): void {
    const { attemptNumber } = call;
    call.mayFallBack = !this.ignoresEffects;
    next(call, (result) => {
      if (!this.mayAnswer(call, result)) return done(result);
      call.attemptNumber = attemptNumber;
      this.runHandler(call, result, done);
    });
  }

  private mayAnswer(call: Call, { outcome, value }: Result): boolean {
    const { when } = this.settings;
    if (outcome === 'succeeded' || outcome === 'aborted' || call.options.input?.isSpent) return false;

    const classifiers = call.classifiersWith(this.classifiers);
    const method = call.pipeline.name;
    if (!isSelected(value, this.settings, { classifiers, method, onlyIfNamed: ['permanent'] })) return false;
    if (when && !askPredicate(when, value)) return false;
    // A key does not help here: the handler may pay through someone who has never seen it.
    return !this.isStoppedBy(call.effects?.any, call);
  }

  /** As an attempt with no guards, so that the handler is aborted with its caller and awaited at shutdown. */
  private runHandler(call: Call, failure: Result, done: Done): void {
    this.supersede(failure.scope);
    call.retry = undefined;
    call.mayRetry = false;
    call.isFallingBack = true;
    call.work = handlerAsWork(this.settings.handler, failure.value, call.options);
    call.trace?.note('fallback', { policy: this.name, error: describeError(failure.value) });

    const attempt = new Attempt(call, [], (result) => {
      const hasAnswered = result.outcome === 'succeeded';
      this.counts[hasAnswered ? 'success' : 'failure']++;
      if (!hasAnswered && this.leavesDoubt(failure, call)) markUncertain(result.value);
      done(result);
    });
    call.waitFor(attempt).start();
  }
}

function handlerAsWork(handler: Handler, error: unknown, options: ExecuteOptions): Work<unknown> {
  const { self, args = [], input, asWork } = options;
  const standIn = (): unknown => {
    const method: unknown = typeof handler === 'string' && self ? Reflect.get(self, handler) : handler;
    if (typeof method === 'function') return method.call(self, error, ...(input?.argsForAttempt() ?? args));
    const mistake = `The fallback "${String(handler)}" is no method of the object that was called.`;
    throw new TypeError(mistake, { cause: error });
  };
  return asWork ? asWork(standIn) : standIn;
}

/** A misspelled name would otherwise show only in the first outage. */
function missingHandler({ handler }: Options, { holder }: DecoratedMethod): string | undefined {
  if (typeof handler !== 'string' || !holder) return undefined;
  const isMethod = typeof Reflect.get(holder, handler) === 'function';
  return isMethod ? undefined : `falls back on "${handler}", but its class has no such method`;
}

export const FALLBACK = describePolicy({
  kind: 'fallback',
  type: FallbackPolicy,
  options: OPTIONS,
  decorator: { name: '@Fallback', objectTo: missingHandler },
  config: { whenOff: ({ handler }) => ({ handler, when: () => false }) },
  series: [
    {
      name: 'fallback_calls_total',
      help: 'Failed calls that a fallback took over, by how its handler ended.',
      byOutcome: ({ counts }) => counts,
    },
    stoppedSeries('fallback'),
  ],
  worstCase: (_, inner) => ({ ...inner, plus: [...(inner.plus ?? []), 'its fallback'] }),
});
