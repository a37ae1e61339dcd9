/** A dead worker's job resumes after this, and one or two rounds of the check for stalled jobs. */
export const LEASE_MS = 10_000;

export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError';

  constructor() {
    super("This worker lost the job's lease, so another may be running it.");
  }
}

interface Lease {
  readonly controller: AbortController;
  readonly expiry: NodeJS.Timeout;
}

/** The jobs that this worker holds. A lease that was not renewed in time is lost, even if no store says so. */
export class Leases {
  private readonly held = new Map<string, Lease>();
  private onIdle: (() => void) | undefined;

  async hold<T>(id: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.lose(id);
    const controller = new AbortController();
    const lease = { controller, expiry: setTimeout(() => this.lose(id), LEASE_MS) };
    this.held.set(id, lease);
    try {
      return await work(controller.signal);
    } finally {
      clearTimeout(lease.expiry);
      if (this.held.get(id) === lease) this.held.delete(id);
      if (this.held.size === 0) this.onIdle?.();
    }
  }

  renew(id: string): void {
    this.held.get(id)?.expiry.refresh();
  }

  lose(id: string): void {
    const lease = this.held.get(id);
    clearTimeout(lease?.expiry);
    lease?.controller.abort(new LeaseLostError());
  }

  /** Resolves once no job is held, or else aborts them all when the grace is over. */
  drain(graceOver: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle = resolve;
      if (this.held.size === 0) resolve();
      graceOver.addEventListener('abort', () => {
        for (const { controller } of this.held.values()) controller.abort(graceOver.reason);
        resolve();
      });
    });
  }
}
