import type { Call } from './call.js';

/** One app's unanswered calls, so that it can shut down. */
export class CallTracker {
  /** `at once` is for users' tests. */
  retries: 'as set' | 'at once' | 'none' = 'as set';
  readonly calls = new Set<Call>();
  private readonly draining: (() => void)[] = [];

  remove(call: Call): void {
    this.calls.delete(call);
    if (this.retries === 'none' && this.calls.size === 0) for (const resolve of this.draining.splice(0)) resolve();
  }

  /** Ends all retrying, and resolves once every call is answered. */
  async drain(): Promise<void> {
    this.retries = 'none';
    for (const call of this.calls) call.giveUpIfSleeping();
    if (this.calls.size > 0) await new Promise<void>((resolve) => this.draining.push(resolve));
  }

  abortAll(reason: unknown): void {
    for (const call of Array.from(this.calls)) call.abort(reason);
  }
}
