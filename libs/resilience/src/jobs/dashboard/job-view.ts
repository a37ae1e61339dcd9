import { JobActionRefusedError } from '../api/job-scheduler.js';
import { abort, cancel, isAborted, requeue, resolveJob, runNow, statusOf } from '../job-actions.js';
import type { JobChange, StoredJob } from '../job-store.js';
import { attemptsIn, type JournalEntry } from '../journal.js';
import type { JobView, TimelineEntry } from './views.js';

type Rule = (job: StoredJob) => JobChange | undefined;

/** The page offers what the scheduler's own rules would allow. */
const RULES: Record<JobView['actions'][number], Rule> = {
  'run-now': runNow,
  requeue,
  abort,
  resolve: (job) => resolveJob(job, undefined),
  cancel,
};

/** What keeps a job from running, other than its time. */
export interface Obstacles {
  readonly isPaused: boolean;
  readonly isUnclaimable: boolean;
}

export function viewOfJob(job: StoredJob, obstacles?: Obstacles): JobView {
  const enqueuedAt = new Date(job.enqueuedAt);
  const failure = job.state === 'failed' && { error: attemptsIn(job.journal).at(-1)?.error, aborted: isAborted(job) };
  const names = Object.keys(RULES) as JobView['actions'];
  return {
    ...statusOf(job),
    ...failure,
    lane: job.lane,
    enqueuedAt,
    dueAt: job.dueAt === undefined ? undefined : new Date(job.dueAt),
    waitsFor: waitOf(job, obstacles),
    stack: job.stack,
    timeline: [{ at: enqueuedAt, text: 'Enqueued' }, ...timelineOf(job)],
    actions: job.unknownFormat === undefined ? names.filter((name) => allows(RULES[name], job)) : [],
  };
}

function allows(rule: Rule, job: StoredJob): boolean {
  try {
    return rule(job) !== undefined;
  } catch (error) {
    if (error instanceof JobActionRefusedError) return false;
    throw error;
  }
}

function waitOf(job: StoredJob, obstacles: Obstacles | undefined): string | undefined {
  if (job.state === 'running' && isAborted(job)) return 'its method to heed the abort';
  if (job.state !== 'waiting' && job.state !== 'delayed') return undefined;
  if (job.unknownFormat !== undefined) return 'a worker of the newer release that stored it';
  if (obstacles?.isUnclaimable) return 'a worker that has this @Job. None that is running does';
  if (obstacles?.isPaused) return 'its lane to be resumed';
  if (job.state === 'waiting') return 'a free worker';

  const last = attemptsIn(job.journal).at(-1);
  if (last?.outcome === 'postponed') return `a dependency that turned it away, with ${last.error}`;
  if (last?.outcome === 'retried') return `a retry, since attempt ${last.attempt} met ${last.error}`;
  return 'the time that it was scheduled for';
}

function timelineOf({ journal, state, endedAt }: StoredJob): TimelineEntry[] {
  const effects = new Map(journal.flatMap((entry) => (entry.outcome === 'effect' ? [[entry.effect, entry.name]] : [])));
  const entries = journal.map((entry) => ({
    at: entry.at,
    text: describe(entry, effects),
    detail: ('error' in entry && entry.error) || undefined,
  }));
  return state === 'succeeded' && endedAt ? [...entries, { at: new Date(endedAt), text: 'Succeeded' }] : entries;
}

function describe(entry: JournalEntry, effects: Map<string, string>): string {
  const attempt = `Attempt ${entry.attempt}`;
  const someone = ('by' in entry && entry.by) || 'The app';
  switch (entry.outcome) {
    case 'retried':
      return `${attempt} failed, with a retry to follow`;
    case 'failed':
      return `${attempt} failed, and the job with it`;
    case 'uncertain':
      return `${attempt} ended, and may have had its effect`;
    case 'postponed':
      return `${attempt} was postponed, and not spent`;
    case 'interrupted':
      return `${attempt} was interrupted`;
    case 'isolated':
      return `${attempt} runs alone, in case it is what ends its worker`;
    case 'succeeded':
      return `${attempt} succeeded, but too late for its lease`;
    case 'effect':
      return `Began ${entry.name}, which must not happen twice`;
    case 'effect-done':
      return `${effects.get(entry.effect)} happened`;
    case 'effect-none':
      return `${effects.get(entry.effect)} is known to have had no effect`;
    case 'step':
      return `Stored the step “${entry.step}”`;
    case 'requeued':
      return `${someone} requeued it`;
    case 'resolved':
      return entry.step ? `${someone} said that “${entry.step}” happened` : `${someone} ended it as succeeded`;
    case 'aborted':
      return `${someone} aborted it`;
    case 'promoted':
      return `${someone} had it run now`;
    case 'replaced':
      return `${someone} stored it in place of an earlier job with this id`;
  }
}
