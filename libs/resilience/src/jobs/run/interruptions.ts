import type { JobSettings } from '../job-definition.js';
import type { ClaimedJob, RunEnd } from '../job-store.js';
import { attemptEntry, countInterruptions, endedUncertain, type HistoryEntry, sinceLastEnd } from './history.js';
import { fail, failAsUncertain } from './job-runner.js';

/** One interruption is a crash or a kill like any other. Two in a row may be the job's own doing. */
const INTERRUPTIONS_OF_A_SUSPECT = 2;
const MOST_INTERRUPTIONS_ALONE = 3;

/** Decides whether a job that has ever been taken from a worker runs again, and how. */
export async function reviewInterruptions(
  job: ClaimedJob,
  { idempotent }: JobSettings,
): Promise<RunEnd | 'run' | 'run-alone'> {
  const history = await job.readHistory();
  // The worker that lost it was alive, and finished it.
  const success = history.find(({ outcome }) => outcome === 'succeeded');
  if (success) return { action: 'complete', result: success.result };

  const unrecorded = job.interruptions - countInterruptions(history);
  for (let recorded = 0; recorded < unrecorded; recorded++) {
    const entry = attemptEntry(job.attempt, 'interrupted', new Error('Its worker lost the lease.'));
    await job.record(entry);
    history.push(entry);
  }

  const mustNotRunAgain = idempotent === false || (idempotent === undefined && endedUncertain(history));
  if (unrecorded > 0 && mustNotRunAgain) {
    return failAsUncertain(job, new Error('Its run was cut short, and may have had its effect.'));
  }

  const recent = sinceLastEnd(history);
  if (countInterruptionsAlone(recent) >= MOST_INTERRUPTIONS_ALONE) {
    const cause = 'It ends its process, or blocks the event loop for longer than jobs.worker.lease.';
    return fail(job, new Error(`Interrupted ${MOST_INTERRUPTIONS_ALONE} times while it ran alone. ${cause}`));
  }
  return countInterruptions(recent) >= INTERRUPTIONS_OF_A_SUSPECT ? 'run-alone' : 'run';
}

function countInterruptionsAlone(history: HistoryEntry[]): number {
  const followsIsolation = (index: number): boolean => history[index - 1]?.outcome === 'isolated';
  return history.filter(({ outcome }, index) => outcome === 'interrupted' && followsIsolation(index)).length;
}
