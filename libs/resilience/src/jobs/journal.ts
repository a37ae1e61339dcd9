// A job's journal is the list of all that has happened to it. It only grows, and survives a requeue.
import type { ActionOutcome, RunOutcome, UnsettledEffect } from './api/job-scheduler.js';

interface Entry {
  readonly at: Date;
  readonly attempt: number;
}

/** A run that did not succeed. */
export interface AttemptEntry extends Entry {
  readonly outcome: RunOutcome;
  readonly error: string;
  /** With `retried`, when the wait may be cut short: when it would have ended, in milliseconds since 1970. */
  readonly dueAt?: number | undefined;
}

/** Written before an effect begins. Until its end is written too, it may or may not have happened. */
export interface EffectEntry extends Entry {
  readonly outcome: 'effect';
  readonly effect: string;
  readonly name: string;
  /** `method` stands for all that the method of an `idempotent: false` job may do unseen. */
  readonly kind: 'marked' | 'request' | 'method';
  /** The steps around it, innermost first. */
  readonly steps: readonly string[];
  /** The job, or one of those steps, says `idempotent: true`. */
  readonly repeatable: boolean;
}

interface StepEntry extends Entry {
  readonly outcome: 'step';
  readonly step: string;
  /** Also one that is not noted, such as a plain job's POST. */
  readonly holdsEffect?: boolean;
  /** JSON. A store finds it as the entry's last field. */
  readonly result: string | undefined;
}

/** What a person, or the app, did to the job. */
export interface ActionEntry extends Entry {
  readonly outcome: ActionOutcome;
  readonly by?: string | undefined;
  readonly step?: string | undefined;
}

export type JournalEntry =
  | AttemptEntry
  | ActionEntry
  | EffectEntry
  | (Entry & { readonly outcome: 'effect-done' | 'effect-none'; readonly effect: string })
  | StepEntry
  /** The method returned, but too late for its lease. */
  | (Entry & { readonly outcome: 'succeeded'; readonly result: string | undefined })
  /** It was about to run alone. */
  | (Entry & { readonly outcome: 'isolated' });

type Journal = readonly JournalEntry[];

/** An effect that is done or uncertain. */
export interface NotedEffect extends EffectEntry {
  readonly state: UnsettledEffect['state'];
  /** A step around it is stored, so no later run reaches it. */
  readonly isCovered: boolean;
}

export type StoredStep = Pick<StepEntry, 'result' | 'holdsEffect'> & { readonly holdsMarked?: boolean };

const ATTEMPT_OUTCOMES = new Set(['retried', 'failed', 'postponed', 'interrupted', 'uncertain']);
const ACTION_OUTCOMES = new Set(['requeued', 'resolved', 'aborted', 'promoted', 'replaced']);

/** The fields that every entry begins with. */
export function stamp(attempt: number): Entry {
  return { at: new Date(Date.now()), attempt };
}

export function attemptsIn(journal: Journal): AttemptEntry[] {
  return journal.filter((entry): entry is AttemptEntry => ATTEMPT_OUTCOMES.has(entry.outcome));
}

/** `inARow` counts those since a run last reached an end, and `alone` those of them that met the job in isolation. */
export function interruptionsIn(journal: Journal): { ever: number; inARow: number; alone: number } {
  const counts = { ever: 0, inARow: 0, alone: 0 };
  const runs = journal.filter(({ outcome }) => ATTEMPT_OUTCOMES.has(outcome) || outcome === 'isolated');
  for (const [index, { outcome }] of runs.entries()) {
    if (outcome === 'interrupted') {
      counts.ever++;
      counts.inARow++;
      if (runs[index - 1]?.outcome === 'isolated') counts.alone++;
    } else if (outcome !== 'isolated') counts.inARow = counts.alone = 0;
  }
  return counts;
}

export function isAction(entry: JournalEntry): entry is ActionEntry {
  return ACTION_OUTCOMES.has(entry.outcome);
}

/** An abort holds until someone lets the job go on. */
export function standingAbort(journal: Journal): ActionEntry | undefined {
  const last = journal.filter(isAction).findLast(({ outcome }) => outcome !== 'promoted');
  return last?.outcome === 'aborted' ? last : undefined;
}

/** Whether the last run that reached an end may have had an effect that must not be repeated. */
export function endedUncertain(journal: Journal): boolean {
  return attemptsIn(journal).findLast(({ outcome }) => outcome !== 'interrupted')?.outcome === 'uncertain';
}

export function notesEffects(journal: Journal): boolean {
  return journal.some(({ outcome }) => outcome === 'effect');
}

/** Whether a worker must read these entries before it runs the job. */
export function mustBeReviewed(entries: Journal): boolean {
  return entries.some(({ outcome }) => outcome === 'effect' || outcome === 'aborted' || outcome === 'succeeded');
}

/** Two runs that overlapped may both have stored a step, and the first stands. */
export function stepsIn(journal: Journal): Map<string, StoredStep> {
  const entries = journal.filter((entry) => entry.outcome === 'step');
  const marked = new Set(
    journal.flatMap((one) => (one.outcome === 'effect' && one.kind === 'marked' ? one.steps : [])),
  );
  // A step that a person has resolved is known by its notes alone.
  const holding = new Set(effectsIn(journal).flatMap(({ steps }) => steps));
  for (const { step, holdsEffect } of entries) if (holdsEffect) holding.add(step);

  const steps = new Map<string, StoredStep>();
  for (const { step, result } of entries) {
    if (!steps.has(step)) steps.set(step, { result, holdsEffect: holding.has(step), holdsMarked: marked.has(step) });
  }
  return steps;
}

/** The order of the entries does not matter, since a write that timed out may arrive after a later one. */
export function effectsIn(journal: Journal): NotedEffect[] {
  const idsOf = (end: 'effect-done' | 'effect-none'): Set<string> =>
    new Set(journal.flatMap((entry) => (entry.outcome === end ? entry.effect : [])));
  const done = idsOf('effect-done');
  const none = idsOf('effect-none');
  const steps = new Set(journal.flatMap((entry) => (entry.outcome === 'step' ? entry.step : [])));

  return journal
    .filter((entry) => entry.outcome === 'effect')
    .filter(({ effect }) => done.has(effect) || !none.has(effect))
    .map((entry) => ({
      ...entry,
      state: done.has(entry.effect) ? 'done' : 'uncertain',
      isCovered: entry.steps.some((step) => steps.has(step)),
    }));
}

/** The effects that another run would repeat. While there is one, the job does not run. */
export function unsettledIn(journal: Journal): NotedEffect[] {
  return effectsIn(journal).filter(({ isCovered, repeatable }) => !isCovered && !repeatable);
}
