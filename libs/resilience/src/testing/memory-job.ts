import type { JobStatus } from '../jobs/api/job-status.js';
import type { ClaimedJob, RunEnd } from '../jobs/job-store.js';
import { attemptsIn, type HistoryEntry } from '../jobs/run/history.js';

// A store's side of a run, for a job that is only an object in memory.

const STATE_AFTER = {
  complete: 'succeeded',
  fail: 'failed',
  retry: 'delayed',
  'put-back': 'delayed',
  abandon: 'waiting',
} as const;

export function claimInMemory(job: JobStatus): ClaimedJob {
  const record = async (entry: HistoryEntry): Promise<void> => void job.history.push(...attemptsIn([entry]));
  Object.assign(job, { state: 'running' });
  return {
    id: job.id,
    type: job.type,
    args: JSON.stringify(job.args),
    attempt: job.attempts + 1,
    enqueuedAt: Date.now(),
    interruptions: 0,
    readHistory: async () => [...job.history],
    record,
    leaveWord: record,
  };
}

export function settleInMemory(job: JobStatus, end: RunEnd): void {
  const spendsAttempt = end.action !== 'put-back' && end.action !== 'abandon';
  Object.assign(job, { state: STATE_AFTER[end.action], attempts: job.attempts + Number(spendsAttempt) });
  if (end.action === 'complete' && end.result !== undefined) Object.assign(job, { result: JSON.parse(end.result) });
}
