import { callSafely } from '../call-safely.js';
import type { Rule } from '../options/rules.js';
import { propertyOf } from './causes.js';
import { type Failure, type FailureKind, isTransient } from './failure.js';

export interface Classification {
  /** The same call may well succeed later: a refused connection, a timeout, a 503, a deadlock. */
  transient: boolean;
  /** It never will: a `PermanentError`, or a 4xx other than 408 and 429. */
  permanent: boolean;
  /** The call, or an effect in it, may have happened: do not report it as failed. False after a refusal such as a 402. */
  uncertain: boolean;
  /** False only when the call provably did nothing at all. Unlike `uncertain`, it is true after a 402. */
  mayHaveHappened: boolean;
  /** The wait that a `Retry-After` header or an open circuit asked for. */
  retryAfterMs?: number;
}

/** Says what it knows of one error, or nothing. What it leaves out is decided as usual. */
export type Classifier = (error: unknown) => Partial<Classification> | undefined;

export type Classifiers = readonly Classifier[];

/** @internal */
export const classifierList: Rule<Classifiers> = {
  expected: 'a list of functions',
  read: (value) => (Array.isArray(value) && value.every((entry) => typeof entry === 'function') ? value : undefined),
};

/** @internal The first answer that a classifier has for this one error, leaving its causes aside. */
export function askClassifiers(classifiers: Classifiers, error: unknown): Partial<Classification> | undefined {
  for (const classifier of classifiers) {
    const answer = callSafely(classifier, error);
    if (typeof answer === 'object' && answer !== null) return answer;
  }
  return undefined;
}

const WITH_NO_REPLY: readonly FailureKind[] = ['connection-lost', 'socket-timeout', 'timeout'];

/** @internal Lays a classifier's answer over our own. */
export function overrule(ours: Failure, answer: Partial<Classification>): Failure {
  const kind = overruleKind(ours, flagOf(answer, 'transient'), flagOf(answer, 'permanent'));
  const uncertain = flagOf(answer, 'uncertain');
  const mayHaveHappened = uncertain === true || (flagOf(answer, 'mayHaveHappened') ?? ours.mayHaveHappened);
  // Calling a timeout permanent stops the retries, but does not make it an answer.
  const hadNoReply = ours.mayHaveHappened && WITH_NO_REPLY.includes(ours.kind);
  return { kind, mayHaveHappened, uncertain: uncertain ?? (mayHaveHappened && (hadNoReply || ours.uncertain)) };
}

function flagOf(answer: Partial<Classification>, key: keyof Classification): boolean | undefined {
  const value = propertyOf(answer, key);
  return typeof value === 'boolean' ? value : undefined;
}

function overruleKind(ours: Failure, transient: unknown, permanent: unknown): FailureKind {
  if (permanent === true) return 'permanent';
  if (transient === true) return isTransient(ours) ? ours.kind : 'server';
  if (transient === false && isTransient(ours)) return 'other';
  if (permanent === false && ours.kind === 'permanent') return 'other';
  return ours.kind;
}
