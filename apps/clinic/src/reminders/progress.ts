import type { JobStatus } from 'nestjs-resilience-starter/jobs';
import type { SmsProblem } from '../sms/sms.problem.js';
import type { Reminder } from './reminders.repository.js';

export type ReminderStatus = 'pending' | 'sent' | 'failed';

export type Progress =
  'not-asked' | 'scheduled' | 'sending' | 'waiting' | 'sent' | 'gave-up' | 'cancelled' | 'too-late';

/** What became of a reminder: in short as `status`, and in full. */
export interface Standing {
  status: ReminderStatus;
  reminder: { progress: Progress; sendAt: Date | null; problem: SmsProblem | null; mayHaveArrived: boolean };
}

export function standingOf(reminder: Reminder, job?: JobStatus): Standing {
  const progress = progressOf(reminder, job);
  const hasNoTrouble = progress === 'sent' || progress === 'sending';
  return {
    status: statusOf(reminder, progress),
    reminder: {
      progress,
      sendAt: reminder.sendAt,
      problem: hasNoTrouble ? null : reminder.problem,
      mayHaveArrived: !hasNoTrouble && reminder.mayHaveArrived,
    },
  };
}

export function wasAskedFor({ state, problem, mayHaveArrived }: Reminder): boolean {
  return state !== 'new' || problem !== null || mayHaveArrived;
}

function progressOf(reminder: Reminder, job?: JobStatus): Progress {
  if (reminder.state === 'sent') return 'sent';
  if (reminder.isCancelled) return 'cancelled';
  if (!wasAskedFor(reminder)) return 'not-asked';
  if (reminder.isOver) return 'too-late';
  if (reminder.isSending) return 'sending';
  // Without a job, as when someone has removed it, nothing will try again.
  if (!job || job.state === 'failed') return 'gave-up';
  return reminder.sendAt && reminder.sendAt > new Date() ? 'scheduled' : 'waiting';
}

function statusOf({ state }: Reminder, progress: Progress): ReminderStatus {
  if (progress === 'sent') return 'sent';
  if (progress === 'cancelled') return 'failed';
  // Whoever met an outage within a request was told so, and may ask again.
  if (state === 'new') return 'pending';
  return progress === 'gave-up' || progress === 'too-late' ? 'failed' : 'pending';
}
