import type { Attempt } from './attempt.js';

/** A policy's part in one attempt. */
export interface Guard {
  /**
   * Lets the attempt by, or calls `attempt.refuse()`, or calls `attempt.pause()` and resumes or refuses it later.
   * A guard that has to hear how the attempt goes returns a pass.
   */
  enter(attempt: Attempt): Pass | undefined;
}

/** An attempt has two ends, which differ when a time limit or an abort cuts it short. Each comes once. */
export interface Pass {
  /** The pass that the attempt got before this one. The attempt sets it. */
  outer: Pass | undefined;
  /** The attempt has its outcome. */
  answered(): void;
  /** Its work is over, or never began. */
  ended(): void;
}
