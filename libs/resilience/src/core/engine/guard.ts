import type { Call } from './call.js';
import type { Pass } from './pass.js';
import type { PolicyError } from './policy.error.js';

/** A policy that admits one attempt at a time: now, later, or not at all. */
export interface Guard {
  /** Whether it ever pauses an attempt. */
  readonly mayWait?: boolean;
  /** The attempt goes on to the next guard, unless this one pauses or refuses it. */
  enter(attempt: GuardedAttempt): void;
}

/** What a guard can do with an attempt. Once the attempt has its result, none of this has any effect. */
export interface GuardedAttempt {
  readonly call: Call;
  /** Has the pass told how the attempt ends. */
  hold(pass: Pass): void;
  /** Keeps the attempt from going on. The two words are for its trace. */
  pause(policy: string, waitsFor: string): void;
  resume(): void;
  /** Ends the attempt before its work has begun. */
  refuse(error: PolicyError): void;
  /** Ends the attempt without waiting for its work, and tells that work to stop. */
  fail(error: PolicyError): void;
}
