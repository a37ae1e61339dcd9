import type { Guard } from './guard.js';
import type { Strategy } from './strategy.js';

/** What one policy puts into a pipeline. Most have a strategy or a guard, and no more. */
export interface PolicyParts {
  readonly strategy?: Strategy;
  readonly guard?: Guard;
  /** Goes before each guard that may wait, so that nobody waits only to be refused. */
  readonly beforeWaiting?: Guard;
  /** Goes after the last guard that may wait, for a rule that must hold when the work starts. */
  readonly afterWaiting?: Guard;
}

/** The guards in the order that an attempt meets them. */
export function guardsOf(parts: readonly PolicyParts[]): Guard[] {
  const guards = parts.flatMap(({ guard }) => guard ?? []);
  const earlyChecks = parts.flatMap(({ beforeWaiting }) => beforeWaiting ?? []);
  const lateChecks = parts.flatMap(({ afterWaiting }) => afterWaiting ?? []);

  const lastWait = guards.findLastIndex(({ mayWait }) => mayWait);
  const ordered = guards.toSpliced(lastWait + 1, 0, ...lateChecks);
  return ordered.flatMap((guard) => (guard.mayWait ? [...earlyChecks, guard] : guard));
}
