export const LEASE_LOST = new DOMException("The job's lease is lost, so another may run it.", 'LeaseLostError');

/** A worker's hold on one job. It stops the run through a callback, which spares every job an `AbortController`. */
export class Lease {
  /** Why it ended early: `LEASE_LOST`, or the reason of a shutdown. */
  endedBy: unknown;
  /** The store calls this when the job's journal may have got an abort. */
  onAbortNoted: (() => void) | undefined;
  private expiry: NodeJS.Timeout | undefined;
  private renewedAt = Infinity;
  private stopRun: ((reason: unknown) => void) | undefined;

  constructor(readonly durationMs: number) {}

  get isLost(): boolean {
    return this.endedBy === LEASE_LOST;
  }

  /** Also when its time is up, though a blocked event loop has not let the timer say so yet. */
  get mayBeLost(): boolean {
    return this.isLost || performance.now() - this.renewedAt > this.durationMs;
  }

  /** From the first call on, it is lost unless it is renewed in time, even if no store is there to say so. */
  renewed(): void {
    this.renewedAt = performance.now();
    this.expiry = this.expiry?.refresh() ?? setTimeout(() => this.end(LEASE_LOST), this.durationMs);
  }

  throwIfLost(): void {
    if (this.isLost) throw LEASE_LOST;
  }

  onEnd(stopRun: (reason: unknown) => void): void {
    this.stopRun = stopRun;
    if (this.endedBy) stopRun(this.endedBy);
  }

  end(reason: unknown): void {
    if (this.endedBy) return;
    this.endedBy = reason;
    this.stopRun?.(reason);
  }

  release(): void {
    clearTimeout(this.expiry);
  }
}
