import { execute, type ExecuteOptions } from './call/call.js';
import { CallStats } from './call/call-stats.js';
import type { Work } from './call/context.js';
import type { Plan } from './call/plan.js';
import type { ResilienceListener } from './events.js';
import type { PolicyOptions } from './options/policy.options.js';
import { type Clock, systemClock } from './time/clock.js';

/** What the five policies have in common: a name, a clock, and a way to be used alone. */
export abstract class Policy {
  readonly name: string;
  /** @internal */
  readonly clock: Clock;
  /** @internal */
  readonly onEvent: ResilienceListener | undefined;
  private alone: Plan | undefined = undefined;

  protected constructor({ name = 'default', clock = systemClock, onEvent }: PolicyOptions) {
    this.name = name;
    this.clock = clock;
    this.onEvent = onEvent;
  }

  /** Runs `work` under this policy alone. */
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    const { name, clock, onEvent } = this;
    this.alone ??= { name, clock, ...this.parts(), stats: new CallStats(), onEvent, tracker: undefined };
    return execute(this.alone, work, options);
  }

  /** @internal */
  protected abstract parts(): Pick<Plan, 'retry' | 'guards'>;
}
