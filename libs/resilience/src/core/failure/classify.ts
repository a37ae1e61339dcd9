import { causeOf, membersOf, MOST_CAUSES } from './causes.js';
import { retryAfterOf } from './retry-after.js';
import { type Failure, recognize } from './shapes.js';

export interface Classification {
  /** The same call may well succeed later: a refused connection, a timeout, a 503, a deadlock. */
  transient: boolean;
  /** It never will: a `PermanentError`, or a 4xx other than 408 and 429. */
  permanent: boolean;
  /** False only when the request provably had no effect. */
  mayHaveHappened: boolean;
  /** The wait that a `Retry-After` header or an open circuit asked for. */
  retryAfterMs?: number;
}

const UNKNOWN: Failure = { kind: 'other', mayHaveHappened: true };

/** Reads any thrown value by its shape. Along `cause`, the outermost error that tells decides. */
export function classify(error: unknown): Classification {
  const failure = failureOf(error);
  const retryAfterMs = retryAfterOf(error);
  return {
    transient: isTransient(failure),
    permanent: failure.kind === 'permanent',
    mayHaveHappened: failure.mayHaveHappened,
    ...(retryAfterMs !== undefined && { retryAfterMs }),
  };
}

/** @internal */
export function isTransient({ kind }: Failure): boolean {
  return kind !== 'permanent' && kind !== 'other';
}

/** @internal */
export function failureOf(error: unknown): Failure {
  return judge(error, new Map()) ?? UNKNOWN;
}

function judge(error: unknown, judged: Map<unknown, Failure | undefined>): Failure | undefined {
  if (error === undefined || judged.has(error) || judged.size >= MOST_CAUSES) return judged.get(error);
  // A cycle that leads back here finds nothing.
  judged.set(error, undefined);
  const members = membersOf(error).map((member) => judge(member, judged) ?? UNKNOWN);
  const failure = combine(recognize(error), members) ?? judge(causeOf(error), judged);
  judged.set(error, failure);
  return failure;
}

/** An aggregate is permanent only if all its members are, and had no effect only if none had. */
function combine(own: Failure | undefined, members: Failure[]): Failure | undefined {
  if (members.every((member) => member === UNKNOWN)) return own;
  const { kind } = own ?? members.find(isTransient) ?? members.find(({ kind }) => kind === 'other') ?? members[0]!;
  // Node gives the aggregate of failed connects its first member's code, and only the members tell the rest.
  const told = own?.mayHaveHappened === true && kind !== 'socket-timeout' && kind !== 'connection-lost';
  return { kind, mayHaveHappened: told || members.some((member) => member.mayHaveHappened) };
}
