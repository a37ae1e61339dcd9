import type { Call } from './call.js';

/** One app's unanswered calls, so that it can shut down. */
export class CallTracker {
  /** `at once` is for users' tests. */
  retries: 'as set' | 'at once' | 'none' = 'as set';
  /** Each call knows its index. A `Set` would add a fifth to the cost of a call. */
  readonly calls: Call[] = [];
  private readonly draining: (() => void)[] = [];

  remove({ index }: Call): void {
    const last = this.calls.pop()!;
    if (index < this.calls.length) this.calls[(last.index = index)] = last;
    if (this.retries === 'none' && this.calls.length === 0) for (const resolve of this.draining.splice(0)) resolve();
  }

  /** Ends all retrying, and resolves once every call is answered. */
  async drain(): Promise<void> {
    this.retries = 'none';
    for (const call of this.calls.slice()) call.giveUpIfSleeping();
    if (this.calls.length > 0) await new Promise<void>((resolve) => this.draining.push(resolve));
  }

  abortAll(reason: unknown): void {
    for (const call of this.calls.slice()) call.abort(reason);
  }
}
