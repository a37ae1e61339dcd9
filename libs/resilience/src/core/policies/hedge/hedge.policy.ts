import type { CallSite } from '../../engine/call.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { Policy } from '../../engine/policy.js';
import type { Strategy } from '../../engine/strategy.js';
import { HedgeBudget } from './hedge-budget.js';
import { HedgeRun } from './hedge-run.js';
import { HEDGE_OPTIONS, type HedgeOptions, type HedgeSettings } from './hedge.options.js';

/** Starts another attempt beside one that is slow. The first success wins, and the others are aborted. */
export class HedgePolicy extends Policy {
  /** @internal */
  declare readonly settings: HedgeSettings;
  /** @internal */
  readonly counts = { started: 0, won: 0, denied: 0 };
  /** @internal */
  readonly budget = new HedgeBudget(this.settings);

  constructor(options: HedgeOptions) {
    super(HEDGE_OPTIONS, options);
  }

  /** @internal */
  partsFor(site: CallSite): PolicyParts {
    if (site.forbidsRepeats) throw new TypeError(`${site.name} is not idempotent, so it cannot be hedged.`);

    const strategy: Strategy = (inner) => {
      const layer = { policy: this, inner };
      return (call, owner, attempt) => new HedgeRun(layer, call, owner, attempt);
    };
    return { strategy };
  }
}
