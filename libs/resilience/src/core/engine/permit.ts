/** What a guard gives an attempt to hold, such as a slot or a place in a wait queue. It hears how the attempt ends. */
export abstract class Permit {
  /** The permit that the attempt got before this one. A linked list costs less than an array for each attempt. */
  earlier: Permit | undefined = undefined;

  /** The attempt has its result. `isAbandoned`: a time limit or an abort cut it short, and its work goes on. */
  answered(_result: Result, _isAbandoned: boolean): void {}

  /** The attempt's work is over, or never began. */
  ended(_wasAbandoned: boolean): void {}
}

/** `refused`: a guard turned the attempt away. `aborted`: its caller gave up. */
export type Outcome = 'succeeded' | 'failed' | 'refused' | 'aborted';

export interface Result {
  readonly outcome: Outcome;
  /** What was returned or thrown, or the abort's reason. */
  readonly value: unknown;
}
