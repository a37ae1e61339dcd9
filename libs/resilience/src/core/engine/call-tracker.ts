export interface TrackedCall {
  /** Its place in `calls`. */
  index: number;
  abort(reason: unknown): void;
  windDown(): void;
}

/** One app's unanswered calls, so that it can shut down. */
export class CallTracker {
  /** A `Set` would add a fifth to the cost of a call. */
  readonly calls: TrackedCall[] = [];
  /** No further attempts are to begin. */
  isWindingDown = false;
  /** For users' tests: sleeps between attempts take no time. */
  skipsSleeps = false;

  add(call: TrackedCall): void {
    call.index = this.calls.length;
    this.calls.push(call);
  }

  remove(call: TrackedCall): void {
    const last = this.calls.pop()!;
    if (last === call) return;
    last.index = call.index;
    this.calls[call.index] = last;
  }

  stopRetrying(): void {
    this.isWindingDown = true;
    for (const call of this.calls.slice()) call.windDown();
  }

  abortAll(reason: unknown): void {
    for (const call of this.calls.slice()) call.abort(reason);
  }
}
