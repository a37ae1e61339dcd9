import { causes, propertyOf } from '../../core/failure/causes.js';
import type { Clock } from '../../core/index.js';
import type { ClaimedJob } from '../job-store.js';

/** A probe that failed just as the circuit closed needs a moment to reach the store. */
const SETTLE_MS = 1000;
const MOST_JOBS_REMEMBERED = 10_000;

/** A job's wait after one attempt, as times on the clock. */
interface Wait {
  readonly attempt: number;
  readonly notBefore: number;
  readonly dueAt: number;
}

/** What this process has seen since one circuit opened. */
interface Outage {
  readonly refusedTypes: Set<string>;
  readonly waitsById: Map<string, Wait>;
}

/**
 * While a circuit is open, the jobs that serve as its probes spend attempts, and their waits grow long. When it closes,
 * this ends those waits. It lives in memory: after a restart the jobs run when they are due.
 */
export class EarlyRetries {
  private readonly outagesByBreaker = new Map<string, Outage>();

  constructor(
    /** Gives a job that still waits after this attempt a new wait, from now. */
    private readonly reschedule: (id: string, attempt: number, waitMs: number) => Promise<unknown>,
    private readonly clock: Clock,
  ) {}

  /** Learns from a refusal which circuit a type of job depends on. */
  notePostponed({ type }: ClaimedJob, error: unknown): void {
    const refusal = causes(error).find((link) => propertyOf(link, 'name') === 'CircuitOpenError');
    const breaker = propertyOf(refusal, 'policy');
    if (typeof breaker !== 'string') return;

    const outage = this.outagesByBreaker.get(breaker) ?? { refusedTypes: new Set(), waitsById: new Map() };
    outage.refusedTypes.add(type);
    this.outagesByBreaker.set(breaker, outage);
  }

  /** True if the job failed in an outage, whose end will end its wait. A `Retry-After` (`askedMs`) is still kept to. */
  offer({ id, type, attempt }: ClaimedJob, waitMs: number, askedMs: number): boolean {
    const outage = [...this.outagesByBreaker.values()].find(({ refusedTypes }) => refusedTypes.has(type));
    if (!outage || outage.waitsById.size >= MOST_JOBS_REMEMBERED) return false;

    const now = this.clock.now();
    outage.waitsById.set(id, { attempt, notBefore: now + askedMs, dueAt: now + waitMs });
    return true;
  }

  circuitClosed(breaker: string): void {
    if (!this.outagesByBreaker.has(breaker)) return;
    this.clock.setTimer(() => void this.endOutage(breaker), SETTLE_MS).keepAlive(false);
  }

  private async endOutage(breaker: string): Promise<void> {
    const waits = this.outagesByBreaker.get(breaker)?.waitsById ?? [];
    this.outagesByBreaker.delete(breaker);
    for (const [id, { attempt, notBefore, dueAt }] of waits) {
      const now = this.clock.now();
      const waitMs = Math.ceil(Math.max(notBefore - now, 0));
      if (now < dueAt) await this.reschedule(id, attempt, waitMs).catch(() => {});
    }
  }
}
