import type { CallSite } from '../../engine/call.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import type { Strategy } from '../../engine/strategy.js';
import { RepeatingPolicy } from '../repeats.js';
import { HedgeRun } from './hedge-run.js';
import { HEDGE_OPTIONS, type HedgeOptions, type HedgeSettings } from './hedge.options.js';

/** The budget is counted in percent of a hedge. */
const ONE_HEDGE = 100;
/** Slow calls come in clusters. But what a long calm has saved must not double the load when all turn slow. */
const MOST_SAVED = 10 * ONE_HEDGE;

/** Starts another attempt beside one that is slow. The first success wins, and the others are aborted. */
export class HedgePolicy extends RepeatingPolicy {
  /** @internal */
  declare readonly settings: HedgeSettings;
  /** @internal */
  readonly repeat = 'hedge';
  /** @internal */
  readonly counts = { started: 0, won: 0, denied: 0 };
  private credit = ONE_HEDGE;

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

  /** @internal Each call earns a share of a hedge. */
  earn(): void {
    this.credit = Math.min(this.credit + parseFloat(this.settings.budget), MOST_SAVED);
  }

  /** @internal */
  trySpend(): boolean {
    if (this.credit < ONE_HEDGE || parseFloat(this.settings.budget) === 0) return false;
    this.credit -= ONE_HEDGE;
    return true;
  }
}
