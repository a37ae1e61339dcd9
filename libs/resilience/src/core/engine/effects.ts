/** How a call that is not idempotent has ended. */
export type EffectOutcome = 'none' | 'uncertain' | 'succeeded';

/** What the calls that are not idempotent have done under one attempt. */
export class Effects {
  /** The name of one that succeeded. */
  succeeded: string | undefined = undefined;
  private failedUncertainly: string | undefined = undefined;
  /** How many still run, by name. */
  private readonly running = new Map<string, number>();

  /** The name of one that failed but may have happened, or that still runs. */
  get uncertain(): string | undefined {
    return this.failedUncertainly ?? this.running.keys().next().value;
  }

  get any(): boolean {
    return (this.uncertain ?? this.succeeded) !== undefined;
  }

  begin(name: string): void {
    this.running.set(name, (this.running.get(name) ?? 0) + 1);
  }

  end(name: string, outcome: EffectOutcome): void {
    const others = this.running.get(name)! - 1;
    if (others > 0) this.running.set(name, others);
    else this.running.delete(name);

    if (outcome === 'uncertain') this.failedUncertainly ??= name;
    if (outcome === 'succeeded') this.succeeded ??= name;
  }
}
