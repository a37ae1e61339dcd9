// What a person may do to a stored job, and what they see of it.
import { JobActionRefusedError } from './api/job-scheduler.js';
import type { ActionOptions, JobAttempt, JobStatus, UnsettledEffect } from './api/job-scheduler.js';
import type { JobChange, JobStore, NewJob, StoredJob } from './job-store.js';
import {
  attemptsIn,
  effectsIn,
  endedUncertain,
  isAction,
  type JournalEntry,
  notesEffects,
  stamp,
  standingAbort,
  stepsIn,
  unsettledIn,
} from './journal.js';

/** Looks at a job, and gives the change to make, if any. It throws to refuse. */
export type Action = (job: StoredJob) => JobChange | undefined;

/** Stores a change only for the job that it was decided on, and else decides again. False if there is none to make. */
export async function changeJob(store: JobStore, id: string, decide: Action): Promise<boolean> {
  for (;;) {
    const job = await store.read(id);
    if (job) requireKnownFormat(job);

    const change = job && decide(job);
    if (!change) return false;
    if (await store.changeIfUnchanged(job, change)) return true;
  }
}

/** The action as someone takes it: in their name, and on the run that they have seen. */
export function takenBy(action: Action, { run, by }: ActionOptions): Action {
  return (job) => {
    const isStale = job.state === 'failed' && run !== undefined && run !== runOf(job);
    if (isStale) throw refusal(job, 'has run since you looked at it. Look again');
    const change = action(job);
    return change && { ...change, append: change.append?.map((entry) => (isAction(entry) ? { ...entry, by } : entry)) };
  };
}

export function isUncertain({ state, journal }: Pick<StoredJob, 'state' | 'journal'>): boolean {
  return state === 'failed' && endedUncertain(journal);
}

export function isAborted({ journal }: StoredJob): boolean {
  return standingAbort(journal) !== undefined;
}

export function statusOf(job: StoredJob): JobStatus {
  const { id, type, name, state, attempts } = job;
  return {
    id,
    type,
    name,
    args: JSON.parse(job.args),
    state,
    attempts,
    history: historyOf(job),
    ...(job.result !== undefined && { result: JSON.parse(job.result) }),
    ...(state === 'failed' && { uncertain: isUncertain(job), unsettled: questionsOf(job), run: runOf(job) }),
  };
}

export function requeue(job: StoredJob): JobChange | undefined {
  if (job.state !== 'failed') return undefined;

  const unsettled = unsettledIn(job.journal);
  const done = unsettled.find(({ state }) => state === 'done');
  if (done) {
    const advice = done.steps[0]
      ? `Give its result with resolve(id, { step: ${JSON.stringify(done.steps[0])}, result })`
      : 'It is in no step, so do the rest by hand, and end the job with resolve(id, { result })';
    throw refusal(job, `would repeat ${done.name}, which has succeeded. ${advice}`);
  }

  const now = stamp(job.attempts);
  const denials = unsettled.map(({ effect }): JournalEntry => ({ ...now, outcome: 'effect-none', effect }));
  return { to: 'waiting', attempts: 0, append: [...denials, { ...now, outcome: 'requeued' }] };
}

/** For a bulk action, which answers no question about any one job. */
export function requeueIfCertain(job: StoredJob): JobChange | undefined {
  return isUncertain(job) || isAborted(job) || unsettledIn(job.journal).length > 0 ? undefined : requeue(job);
}

export function resolveJob(job: StoredJob, result: string | undefined): JobChange | undefined {
  if (job.state !== 'failed') return undefined;
  return { to: 'succeeded', result, append: [{ ...stamp(job.attempts), outcome: 'resolved' }] };
}

export function resolveStep(job: StoredJob, step: string, result: string | undefined): JobChange | undefined {
  if (job.state !== 'failed') return undefined;
  if (stepsIn(job.journal).has(step)) throw refusal(job, `has already stored its step "${step}"`);

  // Where the whole method is in doubt, any step of it may be.
  const questions = questionsOf(job);
  const isWholeInDoubt = questions.some(({ name, step }) => name === job.type && step === undefined);
  if (!isWholeInDoubt && !unsettledIn(job.journal).some(({ steps }) => steps.includes(step))) {
    const inDoubt = questions.flatMap(({ step }) => (step === undefined ? [] : `"${step}"`)).join(', ');
    throw refusal(job, `has no step "${step}" in doubt. Its steps in doubt: ${inDoubt || 'none'}`);
  }

  const append: JournalEntry[] = [
    { ...stamp(job.attempts), outcome: 'step', step, result },
    { ...stamp(job.attempts), outcome: 'resolved', step },
  ];
  return isSettled([...job.journal, ...append]) ? { to: 'waiting', attempts: 0, append } : { append };
}

/** For the worker, once a run has written something after its end. */
export function requeueIfSettled(job: StoredJob): JobChange | undefined {
  if (!isUncertain(job) || !isSettled(job.journal)) return undefined;
  return { to: 'waiting', attempts: job.attempts };
}

export function cancel(job: StoredJob): JobChange | undefined {
  // A job that succeeded stays, so that its id cannot run again.
  if (job.state === 'running' || job.state === 'succeeded') return undefined;

  const effect = effectsIn(job.journal)[0] ?? questionsOf(job)[0];
  if (!effect) return { to: 'removed' };

  const fact = `${effect.name} ${effect.state === 'done' ? 'has succeeded' : 'may have had its effect'}`;
  const advice = job.state === 'failed' ? 'End it' : 'Let it finish or, if it fails, end it';
  throw refusal(job, `must keep its id, since ${fact}. ${advice} with resolve(id, { result })`);
}

export function abort(job: StoredJob): JobChange | undefined {
  return job.state === 'running' ? { append: [{ ...stamp(job.attempts + 1), outcome: 'aborted' }] } : undefined;
}

export function runNow(job: StoredJob): JobChange | undefined {
  if (job.state !== 'delayed') return undefined;
  return { to: 'waiting', attempts: job.attempts, append: [{ ...stamp(job.attempts), outcome: 'promoted' }] };
}

/** Replacing a job forgets all that it has done. */
export function requireReplaceable(old: StoredJob, job: NewJob): void {
  requireKnownFormat(old);
  if (old.state === 'running') throw refusal(old, 'is running, and cannot be replaced');
  if (stepsIn(old.journal).size > 0) throw refusal(old, 'has stored a step, and cannot be replaced');

  // Release 0.2.0 noted no effects. A new job needs a review only if it says `idempotent: false`.
  const mayHaveUnnoted = endedUncertain(old.journal) || (job.needsReview && old.state === 'succeeded');
  const hasEffect = notesEffects(old.journal) ? effectsIn(old.journal).length > 0 : mayHaveUnnoted;
  if (hasEffect) throw refusal(old, 'has begun an effect, and cannot be replaced');
}

function requireKnownFormat(job: StoredJob): void {
  if (job.unknownFormat) throw refusal(job, 'was stored by a newer release. Use an instance of that');
}

function historyOf({ journal }: StoredJob): JobAttempt[] {
  return journal.flatMap((entry): JobAttempt | [] => {
    const { at, attempt } = entry;
    if (isAction(entry)) return entry.by ? { at, attempt, outcome: entry.outcome, error: '', by: entry.by } : [];
    const [run] = attemptsIn([entry]);
    return run ? { at, attempt, outcome: run.outcome, error: run.error } : [];
  });
}

function isSettled(journal: readonly JournalEntry[]): boolean {
  if (journal.some(({ outcome }) => outcome === 'succeeded')) return true;
  return notesEffects(journal) && unsettledIn(journal).length === 0;
}

/** One for each step, and for each effect outside the steps. */
function questionsOf(job: StoredJob): UnsettledEffect[] {
  // Release 0.2.0 noted no effects.
  if (isUncertain(job) && !notesEffects(job.journal)) return [{ name: job.type, state: 'uncertain' }];

  const questions = new Map<string, UnsettledEffect>();
  for (const { name, steps, state } of unsettledIn(job.journal)) {
    const [step] = steps;
    const key = step === undefined ? `effect ${name}` : `step ${step}`;
    if (!questions.has(key) || state === 'done') questions.set(key, { name, ...(step && { step }), state });
  }
  return [...questions.values()];
}

/** A job cannot fail without adding to its history. */
function runOf({ journal }: StoredJob): number {
  return attemptsIn(journal).length;
}

function refusal({ type, id }: StoredJob, why: string): JobActionRefusedError {
  return new JobActionRefusedError(`Job ${type} ${JSON.stringify(id)} ${why}.`);
}
