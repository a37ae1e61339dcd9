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
}

export function isTransient({ kind }: Failure): boolean {
  return kind !== 'permanent' && kind !== 'caller-mistake' && kind !== 'other';
}
