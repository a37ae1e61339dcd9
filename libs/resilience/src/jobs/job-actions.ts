// What a person may do to a stored job. Each rule looks at the job, and gives the change, undefined or a refusal.
import { JobActionRefusedError } from './api/job-scheduler.js';
import type { JobStatus, UnsettledEffect } from './api/job-status.js';
import type { JobChange, JobStore, StoredJob } from './job-store.js';
import {
  attemptsIn,
  effectsIn,
  endedUncertain,
  type JournalEntry,
  type NotedEffect,
  notesEffects,
  stamp,
  stepsIn,
  unsettledIn,
} from './journal.js';

/** Stores a change only for the job that it was decided on, and else decides again. False if there is none to make. */
export async function changeJob(
  store: JobStore,
  id: string,
  decide: (job: StoredJob) => JobChange | undefined,
): Promise<boolean> {
  for (;;) {
    const job = await store.read(id);
    if (job?.unknownFormat !== undefined) throw refusal(job, 'was stored by a newer release. Use an instance of that');

    const change = job && decide(job);
    if (!change) return false;
    if (await store.changeIfUnchanged(job, change)) return true;
  }
}

export function isUncertain({ state, journal }: StoredJob): boolean {
  return state === 'failed' && endedUncertain(journal);
}

export function statusOf(job: StoredJob): JobStatus {
  const { id, type, name, state, attempts } = job;
  const history = attemptsIn(job.journal).map(({ at, attempt, outcome, error }) => ({ at, attempt, outcome, error }));
  return {
    id,
    type,
    name,
    args: JSON.parse(job.args),
    state,
    attempts,
    history,
    ...(job.result !== undefined && { result: JSON.parse(job.result) }),
    ...(state === 'failed' && { uncertain: isUncertain(job), unsettled: questionsOf(job), run: runOf(job) }),
  };
}

export function requeue(job: StoredJob, run?: number): JobChange | undefined {
  if (!isFailedSince(job, run)) return undefined;

  const unsettled = unsettledIn(job.journal);
  const done = unsettled.find(({ state }) => state === 'done');
  if (done) throw refusal(job, `would repeat ${done.name}, which has succeeded. ${howToResolve(done)}`);

  const denials = unsettled.map(({ effect }): JournalEntry => ({ ...stampOf(job), outcome: 'effect-none', effect }));
  return { to: 'waiting', attempts: 0, append: [...denials, { ...stampOf(job), outcome: 'requeued' }] };
}

/** For a bulk action, which answers no question about any one job. */
export function requeueIfCertain(job: StoredJob): JobChange | undefined {
  return isUncertain(job) || unsettledIn(job.journal).length > 0 ? undefined : requeue(job);
}

export function resolveJob(job: StoredJob, result: string | undefined, run?: number): JobChange | undefined {
  if (!isFailedSince(job, run)) return undefined;
  return { to: 'succeeded', result, append: [{ ...stampOf(job), outcome: 'resolved' }] };
}

export function resolveStep(
  job: StoredJob,
  step: string,
  result: string | undefined,
  run?: number,
): JobChange | undefined {
  if (!isFailedSince(job, run)) return undefined;
  if (stepsIn(job.journal).has(step)) throw refusal(job, `has already stored its step "${step}"`);

  // Where the whole method is in doubt, any step of it may be.
  const questions = questionsOf(job);
  const isWholeInDoubt = questions.some(({ name, step }) => name === job.type && step === undefined);
  if (!isWholeInDoubt && !unsettledIn(job.journal).some(({ steps }) => steps.includes(step))) {
    const inDoubt = questions.flatMap(({ step }) => (step === undefined ? [] : `"${step}"`)).join(', ');
    throw refusal(job, `has no step "${step}" in doubt. Its steps in doubt: ${inDoubt || 'none'}`);
  }

  const append: JournalEntry[] = [
    { ...stampOf(job), outcome: 'step', step, result },
    { ...stampOf(job), outcome: 'resolved', step },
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

function isFailedSince(job: StoredJob, run: number | undefined): boolean {
  if (job.state !== 'failed') return false;
  if (run !== undefined && run !== runOf(job)) throw refusal(job, 'has run since you looked at it. Look again');
  return true;
}

function howToResolve({ steps: [step] }: NotedEffect): string {
  if (step !== undefined) return `Give its result with resolve(id, { step: ${JSON.stringify(step)}, result })`;
  return 'It is in no step, so do the rest by hand, and end the job with resolve(id, { result })';
}

function stampOf({ attempts }: StoredJob): ReturnType<typeof stamp> {
  return stamp(attempts);
}

function refusal({ type, id }: StoredJob, why: string): JobActionRefusedError {
  return new JobActionRefusedError(`Job ${type} ${JSON.stringify(id)} ${why}.`);
}
