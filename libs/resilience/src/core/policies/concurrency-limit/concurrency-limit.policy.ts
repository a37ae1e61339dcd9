import { KeyedStates } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import {
  CONCURRENCY_LIMIT_OPTIONS,
  type ConcurrencyLimitOptions,
  type ConcurrencyLimitSettings,
} from './concurrency-limit.options.js';
import { Slots } from './slots.js';

/** Bounds how many calls run at once. The others wait, first in first out. */
export class ConcurrencyLimitPolicy extends Policy {
  /** @internal */
  declare readonly settings: ConcurrencyLimitSettings;
  private readonly counts = { refused: 0 };
  /** @internal */
  readonly states: KeyedStates<Slots> = new KeyedStates(this, () => new Slots(this, this.settings, this.counts));

  constructor(options: ConcurrencyLimitOptions) {
    super(CONCURRENCY_LIMIT_OPTIONS, options);
  }

  /** Calls that may run at once. That of an adaptive limit moves. */
  get limit(): number {
    return this.states.common.limit;
  }

  /** Slots in use, abandoned ones too. */
  get active(): number {
    return this.states.sum(({ active }) => active);
  }

  /** Callers waiting for a slot. */
  get queued(): number {
    return this.states.sum(({ queued }) => queued);
  }

  /** Slots whose caller timed out or aborted, and whose work has not ended. */
  get abandoned(): number {
    return this.states.sum(({ abandoned }) => abandoned);
  }

  /** @internal */
  get refused(): number {
    return this.counts.refused;
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this.states.guard((slots) => slots) };
  }

  /** @internal */
  protected override afterReconfigure(before: ConcurrencyLimitSettings): void {
    for (const slots of this.states.all()) slots.reconfigure(before);
  }
}
