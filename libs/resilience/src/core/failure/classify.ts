import { causeOf, causes, membersOf } from './causes.js';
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
  // Innermost first, so that each error finds its causes judged, and a cycle finds nothing.
  const judged = new Map<unknown, Failure | undefined>();
  for (const link of causes(error).reverse()) {
    const members = membersOf(link).map((member) => judged.get(member) ?? recognize(member) ?? UNKNOWN);
    judged.set(link, judge(recognize(link), members) ?? judged.get(causeOf(link)));
  }
  return judged.get(error) ?? UNKNOWN;
}

/** An aggregate is permanent only if all its members are, and had no effect only if none had. */
function judge(own: Failure | undefined, members: Failure[]): Failure | undefined {
  if (members.every((member) => member === UNKNOWN)) return own;
  const { kind } =
    own ?? members.find(isTransient) ?? members.find(({ kind }) => kind === 'other') ?? members[0]!;
  const told = own?.kind === 'permanent' || own?.kind === 'server';
  return { kind, mayHaveHappened: told || members.some((member) => member.mayHaveHappened) };
}
