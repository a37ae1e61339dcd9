export const LEASE_LOST = new DOMException("The job's lease is lost, so another may run it.", 'LeaseLostError');

/** A worker's hold on one job. It stops the run through a callback, which spares every job an `AbortController`. */
export class Lease {
  /** Why it ended early: `LEASE_LOST`, or the reason of a shutdown. */
  endedBy: unknown;
  private readonly expiry: NodeJS.Timeout;
  private renewedAt = performance.now();
  private stopRun: ((reason: unknown) => void) | undefined;

  constructor(private readonly durationMs: number) {
    // One that was not renewed in time is lost, even if no store is there to say so.
    this.expiry = setTimeout(() => this.end(LEASE_LOST), durationMs);
  }

  get isLost(): boolean {
    return this.endedBy === LEASE_LOST;
  }

  /** Its time is up, though a blocked event loop may not have let the timer say so yet. */
  get isOverdue(): boolean {
    return performance.now() - this.renewedAt > this.durationMs;
  }

  renewed(): void {
    this.renewedAt = performance.now();
    this.expiry.refresh();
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
