import type { Call } from './call.js';

/** One app's unanswered calls, so that it can shut down. */
export class CallTracker {
  /** `at once` is for users' tests. */
  retries: 'as set' | 'at once' | 'none' = 'as set';
  /** Each call knows its index. A `Set` would add a fifth to the cost of a call. */
  readonly calls: Call[] = [];

  remove({ index }: Call): void {
    const last = this.calls.pop()!;
    if (index < this.calls.length) this.calls[(last.index = index)] = last;
  }

  stopRetrying(): void {
    this.retries = 'none';
    for (const call of this.calls.slice()) call.giveUpIfSleeping();
  }

  abortAll(reason: unknown): void {
    for (const call of this.calls.slice()) call.abort(reason);
  }
}
