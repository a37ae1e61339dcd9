/** How a call that is not idempotent has ended. */
export type EffectOutcome = 'none' | 'uncertain' | 'succeeded';

/** How many calls, by their name. */
type Tally = Map<string, number>;

/** What the calls that are not idempotent have done under one attempt. */
export class Effects {
  private readonly running: Tally = new Map();
  private readonly ended: Record<'uncertain' | 'succeeded', Tally> = { uncertain: new Map(), succeeded: new Map() };

  /** The name of one that succeeded. */
  get succeeded(): string | undefined {
    return firstOf(this.ended.succeeded);
  }

  /** The name of one that failed but may have happened, or that still runs. */
  get uncertain(): string | undefined {
    return firstOf(this.ended.uncertain) ?? firstOf(this.running);
  }

  get any(): boolean {
    return (this.uncertain ?? this.succeeded) !== undefined;
  }

  begin(name: string): void {
    add(this.running, name, 1);
  }

  end(name: string, outcome: EffectOutcome): void {
    add(this.running, name, -1);
    if (outcome !== 'none') add(this.ended[outcome], name, 1);
  }

  /** Leaves out the calls that have ended in a part of the work that will not run again. */
  forget(part: Effects): void {
    for (const outcome of ['uncertain', 'succeeded'] as const) {
      for (const [name, count] of part.ended[outcome]) add(this.ended[outcome], name, -count);
    }
  }
}

function firstOf(tally: Tally): string | undefined {
  return tally.keys().next().value;
}

function add(tally: Tally, name: string, change: number): void {
  const count = (tally.get(name) ?? 0) + change;
  if (count > 0) tally.set(name, count);
  else tally.delete(name);
}
