import { type Linked, LinkedList } from '../linked-list.js';

export interface TrackedCall extends Linked<TrackedCall> {
  abort(reason: unknown): void;
  giveUpIfSleeping(): void;
}

/** Knows one app's unanswered calls, so that it can shut down. */
export class CallTracker {
  mayRetry = true;
  private readonly calls = new LinkedList<TrackedCall>();
  private draining: (() => void)[] | undefined = undefined;

  get size(): number {
    return this.calls.size;
  }

  add(call: TrackedCall): void {
    this.calls.push(call);
  }

  remove(call: TrackedCall): void {
    this.calls.remove(call);
    if (this.draining && this.calls.size === 0) for (const resolve of this.draining.splice(0)) resolve();
  }

  /** Ends all retrying, and resolves once every call is answered. */
  drain(): Promise<void> {
    this.mayRetry = false;
    for (const call of this.calls.toArray()) call.giveUpIfSleeping();
    return new Promise((resolve) => {
      if (this.calls.size === 0) resolve();
      else (this.draining ??= []).push(resolve);
    });
  }

  abortAll(reason: unknown): void {
    for (const call of this.calls.toArray()) call.abort(reason);
  }
}
