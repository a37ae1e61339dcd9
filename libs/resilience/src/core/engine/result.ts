/** `refused`: a guard turned the attempt away. `aborted`: its caller gave up. */
export type Outcome = 'succeeded' | 'failed' | 'refused' | 'aborted';

export interface Result {
  readonly outcome: Outcome;
  /** What was returned or thrown, or the abort's reason. */
  readonly value: unknown;
}
