import type { WorkerOptions } from 'bullmq';

/** Time enough for a worker to give up on a silent connection and to make another. */
const LONGEST_GRACE_MS = 10_000;

export interface StallTiming {
  /** How often the workers look for jobs whose lease has run out. */
  readonly intervalMs: number;
  /** When no worker has looked for this long, the store was out of reach. */
  readonly gapMs: number;
  /** After such a gap, no job is taken from its worker for this long. */
  readonly graceMs: number;
}

/**
 * Leases run out during an outage, and BullMQ's first check after it would hand out every job again, though its
 * worker is alive and about to save its result. So each store notes the time of the last check, and after a gap puts
 * the next one off. It does so through BullMQ's own limit on checks, which every worker of any release heeds.
 */
export function stallTiming({ lockDuration = LONGEST_GRACE_MS }: Pick<WorkerOptions, 'lockDuration'>): StallTiming {
  const graceMs = Math.min(lockDuration, LONGEST_GRACE_MS);
  return { intervalMs: Math.ceil(graceMs / 5), gapMs: Math.ceil(graceMs / 2), graceMs: Math.ceil(graceMs) };
}
