import { type EffectOutcome, Effects } from './effects.js';
import type { Scope } from './scope.js';

/** One call that is not idempotent. It is noted on the attempts around it, since its error may never reach them. */
export class Effect {
  /** Undefined when the call must not be made, because an attempt around it has been repeated. */
  static begin(name: string, origin: Scope | undefined): Effect | undefined {
    const enclosing: Scope[] = [];
    for (let scope = origin; scope; scope = scope.outer) {
      if (scope.refusesEffects) {
        scope.hasStoppedCall = true;
        return undefined;
      }
      enclosing.push(scope);
    }
    const notedIn = enclosing.map((scope) => (scope.effects ??= new Effects()));
    for (const effects of notedIn) effects.begin(name);
    return new Effect(name, notedIn);
  }

  private constructor(
    private readonly name: string,
    private readonly notedIn: readonly Effects[],
  ) {}

  end(outcome: EffectOutcome): void {
    for (const effects of this.notedIn) effects.end(this.name, outcome);
  }
}
