import type { Failure, FailureKind } from '../failure.js';

/** Says what one error of its family tells, leaving its causes aside; undefined for any other value. */
export type Recognizer = (error: unknown) => Failure | undefined;

export const noEffect = (kind: FailureKind): Failure => ({ kind, mayHaveHappened: false });
export const maybeDone = (kind: FailureKind): Failure => ({ kind, mayHaveHappened: true });

/** It counts as "may have happened", since the statements before it in a batch may have. */
export const CALLER_MISTAKE = maybeDone('caller-mistake');

/** A look-up by code, name or message. It is a `Map`, so that any value can be asked for. */
export type FailureTable = ReadonlyMap<unknown, Failure>;

export function failureTable(...rows: [Failure, (string | number)[]][]): FailureTable {
  return new Map(rows.flatMap(([failure, keys]) => keys.map((key) => [key, failure] as const)));
}
