import type { JobStatus } from 'nestjs-resilience-starter/jobs';
import type { Reminder } from './reminders.repository.js';

export type ReminderStatus = 'pending' | 'sent' | 'failed';

export type Progress =
  'not-asked' | 'scheduled' | 'sending' | 'waiting' | 'sent' | 'gave-up' | 'cancelled' | 'too-late';

type Facts = Pick<Reminder, 'sendAt' | 'problem' | 'mayHaveArrived' | 'wasTold' | 'mayBeOutOfOrder' | 'phonedAt'>;

/** What became of a reminder: in short as `status`, and in full. */
export interface Standing {
  status: ReminderStatus;
  reminder: Facts & { progress: Progress; isInDoubt: boolean };
}

export function standingOf(reminder: Reminder, isInDoubt: boolean, job?: JobStatus): Standing {
  const { sendAt, wasTold, mayBeOutOfOrder, phonedAt } = reminder;
  const progress = progressOf(reminder, isInDoubt, job);
  const hasNoTrouble = progress === 'sent' || progress === 'sending';
  return {
    status: isInDoubt ? 'failed' : statusOf(reminder, progress),
    reminder: {
      progress,
      sendAt,
      problem: hasNoTrouble ? null : reminder.problem,
      mayHaveArrived: !hasNoTrouble && reminder.mayHaveArrived,
      isInDoubt,
      wasTold,
      mayBeOutOfOrder,
      phonedAt,
    },
  };
}

export function wasAskedFor({ state, isWantedNow }: Reminder): boolean {
  return state !== 'new' || isWantedNow;
}

function progressOf(reminder: Reminder, isInDoubt: boolean, job?: JobStatus): Progress {
  if (reminder.state === 'sent') return 'sent';
  if (reminder.isCancelled) return 'cancelled';
  if (!wasAskedFor(reminder)) return 'not-asked';
  if (reminder.isOver) return 'too-late';
  if (reminder.isSending) return 'sending';
  // Without a job, as when someone has removed it, nothing will try again.
  if (isInDoubt || !job || job.state === 'failed' || job.state === 'succeeded') return 'gave-up';
  if (!reminder.sendAt || reminder.sendAt <= new Date()) return 'waiting';
  return reminder.problem === 'number-refused' ? 'gave-up' : 'scheduled';
}

function statusOf({ state }: Reminder, progress: Progress): ReminderStatus {
  if (progress === 'sent') return 'sent';
  if (progress === 'cancelled') return 'failed';
  // Whoever met an outage within a request was told so, and may ask again.
  if (state === 'new') return 'pending';
  return progress === 'gave-up' || progress === 'too-late' ? 'failed' : 'pending';
}
