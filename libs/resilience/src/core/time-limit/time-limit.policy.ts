import type { Attempt } from '../call/attempt.js';
import type { Pass } from '../call/guard.js';
import type { Plan } from '../call/plan.js';
import { TimeLimitExceededError } from '../errors.js';
import { POLICY_RULES } from '../options/policy.options.js';
import { readOptions, required } from '../options/read-options.js';
import { Policy } from '../policy.js';
import { type Expiring, ExpiringQueue } from '../time/expiring-queue.js';
import { TIME_LIMIT_RULES, type TimeLimitOptions } from './time-limit.options.js';

const RULES = { ...POLICY_RULES, ...TIME_LIMIT_RULES };

/** Fails an attempt that takes too long, and aborts that attempt's signal. */
export class TimeLimitPolicy extends Policy {
  /** @internal */
  readonly duration: number;
  /** @internal */
  exceeded = 0;
  private readonly deadlines: ExpiringQueue<Deadline>;

  constructor(options: TimeLimitOptions) {
    const settings = readOptions('Time limit', RULES, options);
    super(settings);
    this.duration = required('Time limit', 'duration', settings.duration);
    this.deadlines = new ExpiringQueue(this.clock, this.duration, ({ attempt }) => {
      this.exceeded++;
      attempt.interrupt('failed', new TimeLimitExceededError(this.name, this.duration));
    });
  }

  /** @internal */
  enter(attempt: Attempt): Pass {
    // What follows an expiry, a retry, starts from the shared timer.
    if (attempt.call.plan.retry) attempt.call.keepContext();
    const deadline = new Deadline(this.deadlines, attempt, attempt.now(this.clock));
    this.deadlines.push(deadline);
    return deadline;
  }

  /** @internal */
  protected parts(): Pick<Plan, 'retry' | 'guards'> {
    return { retry: undefined, guards: [this] };
  }
}

class Deadline implements Pass, Expiring<Deadline> {
  outer: Pass | undefined = undefined;
  previous: Deadline | undefined = undefined;
  next: Deadline | undefined = undefined;

  constructor(
    private readonly deadlines: ExpiringQueue<Deadline>,
    readonly attempt: Attempt,
    readonly since: number,
  ) {}

  answered(): void {
    this.deadlines.remove(this);
  }

  ended(): void {}
}
