/** Credit is in percent of a hedge. */
const ONE_HEDGE = 100;
/** Slow calls come in clusters. But what a long calm has saved must not double the load when all turn slow. */
const MOST_SAVED = 10 * ONE_HEDGE;

/** Each call earns a share of a hedge. */
export class HedgeBudget {
  private credit = ONE_HEDGE;

  constructor(private readonly settings: { readonly budget: string }) {}

  earn(): void {
    this.credit = Math.min(this.credit + this.percent, MOST_SAVED);
  }

  trySpend(): boolean {
    if (this.credit < ONE_HEDGE || this.percent === 0) return false;
    this.credit -= ONE_HEDGE;
    return true;
  }

  private get percent(): number {
    return parseFloat(this.settings.budget);
  }
}
