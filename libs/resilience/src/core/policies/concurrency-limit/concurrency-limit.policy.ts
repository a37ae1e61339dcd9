import type { PolicyParts } from '../../engine/policy-parts.js';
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
  readonly limit: number = this.settings.limit;
  private readonly slots = new Slots(this, this.settings);

  constructor(options: ConcurrencyLimitOptions) {
    super(CONCURRENCY_LIMIT_OPTIONS, options);
  }

  /** Slots in use, abandoned ones too. */
  get active(): number {
    return this.slots.active;
  }

  /** Callers waiting for a slot. */
  get queued(): number {
    return this.slots.queued;
  }

  /** Slots whose caller timed out or aborted, and whose work has not ended. */
  get abandoned(): number {
    return this.slots.abandoned;
  }

  /** @internal */
  get refused(): number {
    return this.slots.refused;
  }

  /** @internal */
  partsFor(): PolicyParts {
    return { guard: this.slots };
  }
}
