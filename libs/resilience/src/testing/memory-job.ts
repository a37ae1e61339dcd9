import type { JobStatus } from '../jobs/api/job-status.js';
import type { ClaimedJob, JobOrigin, RunEnd, StoredStep } from '../jobs/job-store.js';
import { attemptsIn, type HistoryEntry } from '../jobs/run/history.js';

// A store's side of a run, for a job that is only an object in memory.

const STATE_AFTER = {
  complete: 'succeeded',
  fail: 'failed',
  retry: 'delayed',
  'put-back': 'delayed',
  abandon: 'waiting',
} as const;

/** What a store keeps with a job, and `get` does not show. */
export interface HiddenParts extends JobOrigin {
  readonly steps: StoredStep[];
}

export function claimInMemory(job: JobStatus, { steps, ...origin }: HiddenParts = { steps: [] }): ClaimedJob {
  const record = async (entry: HistoryEntry): Promise<void> => void job.history.push(...attemptsIn([entry]));
  Object.assign(job, { state: 'running' });
  return {
    ...origin,
    id: job.id,
    type: job.type,
    args: JSON.stringify(job.args),
    attempt: job.attempts + 1,
    enqueuedAt: Date.now(),
    interruptions: 0,
    readHistory: async () => [...job.history],
    record,
    leaveWord: record,
    readSteps: async () => [...steps],
    saveStep: async (step) => void steps.push(step),
  };
}

export function settleInMemory(job: JobStatus, end: RunEnd): void {
  const spendsAttempt = end.action !== 'put-back' && end.action !== 'abandon';
  Object.assign(job, { state: STATE_AFTER[end.action], attempts: job.attempts + Number(spendsAttempt) });
  if (end.action === 'complete' && end.result !== undefined) Object.assign(job, { result: JSON.parse(end.result) });
}
