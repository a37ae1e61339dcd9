export type FailureKind =
  | 'connect'
  | 'connection-lost'
  | 'socket-timeout'
  | 'timeout'
  | 'database'
  | 'server'
  | 'throttled'
  | 'refusal'
  | 'permanent'
  /** Bad data or a broken constraint: the dependency is well, though another try is not ruled out. */
  | 'caller-mistake'
  | 'other';

/** What an error says of itself. */
export interface Failure {
  readonly kind: FailureKind;
  readonly mayHaveHappened: boolean;
  /** Set where the other two would mislead, as for a 401 that follows a redirect. */
  readonly uncertain?: boolean | undefined;
}

/** It may have happened, and the other side gave no answer. A refusal, such as a 402, is an answer. */
export function isUncertain({ kind, mayHaveHappened, uncertain }: Failure): boolean {
  return uncertain ?? (mayHaveHappened && kind !== 'permanent' && kind !== 'caller-mistake');
}

export function isTransient({ kind }: Failure): boolean {
  return kind !== 'permanent' && kind !== 'caller-mistake' && kind !== 'other';
}
