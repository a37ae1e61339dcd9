export type Priority = 'normal' | 'low';

/** A request that the app has not seen yet. */
export interface WaitingRequest {
  readonly priority: Priority;
  /** Whether its client has hung up. */
  readonly isAbandoned: boolean;
  start(): void;
  refuse(): void;
}

interface Place {
  readonly request: WaitingRequest;
  readonly since: number;
}

/** Waiting requests in the order they came, in one line for each priority. */
export class RequestQueue {
  private readonly lines: Record<Priority, Place[]> = { normal: [], low: [] };

  get size(): number {
    return this.lines.normal.length + this.lines.low.length;
  }

  /** When the request that has waited longest came; Infinity if none waits. */
  get oldestSince(): number {
    return Math.min(this.firstSince('normal'), this.firstSince('low'));
  }

  add(request: WaitingRequest, now: number): void {
    this.lines[request.priority].push({ request, since: now });
  }

  takeNext(): WaitingRequest | undefined {
    return this.take('normal') ?? this.take('low');
  }

  /** The first of those that came before `time`, low priority first. */
  takeOlderThan(time: number): WaitingRequest | undefined {
    if (this.firstSince('low') < time) return this.take('low');
    return this.firstSince('normal') < time ? this.take('normal') : undefined;
  }

  take(priority: Priority): WaitingRequest | undefined {
    return this.lines[priority].shift()?.request;
  }

  private firstSince(priority: Priority): number {
    return this.lines[priority][0]?.since ?? Infinity;
  }
}
