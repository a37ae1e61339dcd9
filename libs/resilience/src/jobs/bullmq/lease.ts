import type { Attempt } from '../../core/call/attempt.js';

/** A dead worker's job resumes after this, and a round or two of the check for stalled jobs. */
export const LEASE_MS = 10_000;
export const LEASE_LOST = new DOMException("The job's lease is lost, so another may run it.", 'LeaseLostError');

/** A worker's hold on one job. It aborts the attempt itself, which spares every job an `AbortController`. */
export class Lease {
  /** Why it ended early. */
  reason: unknown;
  /** One that was not renewed in time is lost, even if no store is there to say so. */
  readonly expiry = setTimeout(() => this.end(LEASE_LOST), LEASE_MS);
  private attempt: Attempt | undefined;

  cover(attempt: Attempt): void {
    if (this.reason) throw this.reason;
    this.attempt = attempt;
  }

  end(reason: unknown): void {
    this.reason ??= reason;
    this.attempt?.interrupt('aborted', reason);
  }
}
