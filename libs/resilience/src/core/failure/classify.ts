import { causeOf, membersOf, MOST_CAUSES } from './causes.js';
import { askClassifiers, type Classification, type Classifiers, overrule } from './classifier.js';
import { type Failure, inDoubt, isTransient, isUncertain } from './failure.js';
import { retryAfterOf } from './retry-after.js';
import { hadEarlierRequest, recognize } from './shapes.js';
import { isMarkedUncertain } from './uncertain-errors.js';

const UNKNOWN: Failure = { kind: 'other', mayHaveHappened: true };

/** Reads any thrown value by its shape. Along `cause`, the outermost error that tells decides. */
export function classify(error: unknown): Classification {
  const failure = failureOf(error);
  const retryAfterMs = retryAfterOf(error);
  return {
    transient: isTransient(failure),
    permanent: failure.kind === 'permanent',
    uncertain: isUncertain(failure),
    mayHaveHappened: failure.mayHaveHappened,
    ...(retryAfterMs !== undefined && { retryAfterMs }),
  };
}

/** @internal */
export function failureOf(error: unknown, classifiers: Classifiers = []): Failure {
  const failure = judge(error, classifiers, new Map()) ?? UNKNOWN;
  return isMarkedUncertain(error) ? inDoubt(failure.kind) : failure;
}

function judge(
  error: unknown,
  classifiers: Classifiers,
  judged: Map<unknown, Failure | undefined>,
): Failure | undefined {
  if (error === undefined || judged.has(error) || judged.size >= MOST_CAUSES) return judged.get(error);
  // A cycle that leads back here finds nothing.
  judged.set(error, undefined);

  const answer = askClassifiers(classifiers, error);
  const members = membersOf(error).map((member) => judge(member, classifiers, judged) ?? UNKNOWN);
  const cause = judge(causeOf(error), classifiers, judged);
  const last = withCause(combine(recognize(error), members), cause);
  const ours = last && hadEarlierRequest(error) ? inDoubt(last.kind) : last;
  const failure = answer ? overrule(ours ?? UNKNOWN, answer) : ours;
  judged.set(error, failure);
  return failure;
}

/** The outer error decides, but a 400 or a 429 of the app's own that wraps a timeout is no answer from the other side. */
function withCause(own: Failure | undefined, cause: Failure | undefined): Failure | undefined {
  if (!own) return cause;
  const provesNoEffect = !own.mayHaveHappened && own.kind !== 'throttled';
  return !provesNoEffect && cause && isUncertain(cause) ? inDoubt(own.kind) : own;
}

/** An aggregate is permanent only if all its members are, and had no effect only if none had. */
function combine(own: Failure | undefined, members: Failure[]): Failure | undefined {
  if (members.every((member) => member === UNKNOWN)) return own;
  const { kind } = own ?? mostHopeful(members);
  // Node gives the aggregate of failed connects its first member's code, and only the members tell the rest.
  const mayBeBorrowed = kind === 'socket-timeout' || kind === 'connection-lost';
  const saysSoItself = own?.mayHaveHappened === true && !mayBeBorrowed;
  const failure = { kind, mayHaveHappened: saysSoItself || members.some((member) => member.mayHaveHappened) };
  return own?.uncertain || members.some(isUncertain) ? inDoubt(failure.kind) : failure;
}

function mostHopeful(members: Failure[]): Failure {
  const ofKind = (kind: Failure['kind']): Failure | undefined => members.find((member) => member.kind === kind);
  return members.find(isTransient) ?? ofKind('other') ?? ofKind('caller-mistake') ?? members[0]!;
}
