import type { JobAttempt } from '../api/job-status.js';
import { describeError } from '../storable.js';

/** A row of a job's stored history: a run that did not succeed, or a note from one worker to the next. */
export interface HistoryEntry extends Omit<JobAttempt, 'outcome'> {
  /** `isolated`: the job was about to run alone. `succeeded`: it did, but the store would not take the result. */
  readonly outcome: JobAttempt['outcome'] | 'isolated' | 'succeeded';
  /** With `succeeded`: the result, as JSON. */
  readonly result?: string | undefined;
  /** With `retried`, when the wait may be cut short: when it would have ended, in milliseconds since 1970. */
  readonly dueAt?: number | undefined;
}

export function attemptEntry(attempt: number, outcome: JobAttempt['outcome'], error: unknown): HistoryEntry {
  return { at: new Date(Date.now()), attempt, outcome, error: describeError(error) };
}

export function noteEntry(attempt: number, outcome: 'isolated' | 'succeeded', result?: string): HistoryEntry {
  return { at: new Date(Date.now()), attempt, outcome, error: '', result };
}

/** The history as users see it, without the notes. */
export function attemptsIn(history: readonly HistoryEntry[]): JobAttempt[] {
  return history.flatMap(({ at, attempt, outcome, error }) =>
    outcome === 'isolated' || outcome === 'succeeded' ? [] : [{ at, attempt, outcome, error }],
  );
}

/** Whether the last run that reached an end may have had an effect that must not be repeated. */
export function endedUncertain(history: readonly HistoryEntry[]): boolean {
  return attemptsIn(history).findLast(({ outcome }) => outcome !== 'interrupted')?.outcome === 'uncertain';
}

export function sinceRequeue(history: readonly HistoryEntry[]): HistoryEntry[] {
  return after(history, ({ outcome }) => outcome === 'failed' || outcome === 'uncertain');
}

/** What has been noted since a run last reached an end. */
export function sinceLastEnd(history: readonly HistoryEntry[]): HistoryEntry[] {
  return after(history, ({ outcome }) => outcome !== 'interrupted' && outcome !== 'isolated');
}

export function countInterruptions(history: readonly HistoryEntry[]): number {
  return history.filter(({ outcome }) => outcome === 'interrupted').length;
}

function after(history: readonly HistoryEntry[], isBoundary: (entry: HistoryEntry) => boolean): HistoryEntry[] {
  return history.slice(history.findLastIndex(isBoundary) + 1);
}
