import type { Result } from './result.js';

/** What a guard gives an attempt to hold, such as a slot or a place in a line. It hears how the attempt ends. */
export abstract class Pass {
  /** The pass that the attempt got before this one. A linked list costs less than an array for each attempt. */
  earlier: Pass | undefined = undefined;

  /** The attempt has its result. `isAbandoned`: a time limit or an abort cut it short, and its work goes on. */
  answered(_result: Result, _isAbandoned: boolean): void {}

  /** The attempt's work is over, or never began. */
  ended(_wasAbandoned: boolean): void {}
}
