import { causes, propertyOf } from '../../core/failure/causes.js';
import { CircuitStateChangedEvent, type Clock } from '../../core/index.js';
import type { ResilienceEvents } from '../../events/resilience-events.js';
import { changeJob } from '../job-actions.js';
import type { ClaimedJob, JobStore } from '../job-store.js';
import type { AttemptEntry } from '../journal.js';
import type { Retry } from './verdict.js';

/** A probe that failed just as the circuit closed needs a moment to reach the store. */
const SETTLE_MS = 1000;
const MOST_JOBS_REMEMBERED = 10_000;

/** What this process has seen since one circuit opened. */
class Outage {
  readonly refusedTypes = new Set<string>();
  /** Each job's wait after one attempt, as times on the clock. */
  readonly waitsById = new Map<string, { attempt: number; notBefore: number; dueAt: number }>();
}

/**
 * While a circuit is open, the jobs that serve as its probes spend attempts, and their waits grow long. When it closes,
 * this ends those waits. It lives in memory: after a restart the jobs run when they are due.
 */
export class EarlyRetries {
  private readonly outagesByBreaker = new Map<string, Outage>();

  constructor(
    private readonly store: JobStore,
    private readonly clock: Clock,
    events: ResilienceEvents | undefined,
  ) {
    events?.events$.subscribe((event) => {
      const hasClosed = event instanceof CircuitStateChangedEvent && event.to === 'closed';
      if (!hasClosed || !this.outagesByBreaker.has(event.name)) return;
      clock.setTimer(() => void this.endOutage(event.name), SETTLE_MS).keepAlive(false);
    });
  }

  /** Learns from a refusal which circuit a type of job depends on. */
  notePostponed({ type }: ClaimedJob, error: unknown): void {
    const refusal = causes(error).find((link) => propertyOf(link, 'name') === 'CircuitOpenError');
    const breaker = propertyOf(refusal, 'policy');
    if (typeof breaker !== 'string') return;

    const outage = this.outagesByBreaker.get(breaker) ?? new Outage();
    outage.refusedTypes.add(type);
    this.outagesByBreaker.set(breaker, outage);
  }

  /**
   * The wait before a retry, with `dueAt` if the end of an outage may cut it short. What an early retry skipped is
   * waited now, and the last retry is never early, so the job covers as many hours. A `Retry-After` is still kept to.
   */
  plan(job: ClaimedJob, retry: Retry, runs: AttemptEntry[], isLast: boolean): { waitMs: number; dueAt?: number } {
    const wasDueAt = runs.findLast(({ outcome }) => outcome === 'retried')?.dueAt ?? 0;
    const waitMs = retry.waitMs + Math.max(wasDueAt - Date.now(), 0);
    const outage = [...this.outagesByBreaker.values()].find(({ refusedTypes }) => refusedTypes.has(job.type));
    if (isLast || !outage || outage.waitsById.size >= MOST_JOBS_REMEMBERED) return { waitMs };

    const now = this.clock.now();
    outage.waitsById.set(job.id, { attempt: job.attempt, notBefore: now + retry.askedMs, dueAt: now + waitMs });
    return { waitMs, dueAt: Date.now() + waitMs };
  }

  private async endOutage(breaker: string): Promise<void> {
    const waits = this.outagesByBreaker.get(breaker)?.waitsById ?? [];
    this.outagesByBreaker.delete(breaker);
    for (const [id, { attempt, notBefore, dueAt }] of waits) {
      const now = this.clock.now();
      if (now >= dueAt) continue;
      const waitMs = Math.ceil(Math.max(notBefore - now, 0));
      await changeJob(this.store, id, ({ state, attempts }) =>
        state === 'delayed' && attempts === attempt ? { to: 'delayed', waitMs } : undefined,
      ).catch(() => {});
    }
  }
}
