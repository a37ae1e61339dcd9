export type Priority = 'normal' | 'low';

/** A request that the app has not seen yet. */
export interface WaitingRequest {
  readonly priority: Priority;
  /** Whether its client has hung up. */
  isAbandoned(): boolean;
  start(): void;
  refuse(): void;
}

interface Entry {
  readonly request: WaitingRequest;
  readonly since: number;
}

/** Waiting requests: first in, first out, for each priority. */
export class WaitQueue {
  private readonly queues: Record<Priority, Entry[]> = { normal: [], low: [] };

  get size(): number {
    return this.queues.normal.length + this.queues.low.length;
  }

  /** When the request that has waited longest came; Infinity if none waits. */
  get oldestSince(): number {
    return Math.min(this.firstSince('normal'), this.firstSince('low'));
  }

  add(request: WaitingRequest, now: number): void {
    this.queues[request.priority].push({ request, since: now });
  }

  takeNext(): WaitingRequest | undefined {
    return this.take('normal') ?? this.take('low');
  }

  /** The first of those that came before `time`, low priority first. */
  takeOlderThan(time: number): WaitingRequest | undefined {
    if (this.firstSince('low') < time) return this.take('low');
    return this.firstSince('normal') < time ? this.take('normal') : undefined;
  }

  private take(priority: Priority): WaitingRequest | undefined {
    return this.queues[priority].shift()?.request;
  }

  private firstSince(priority: Priority): number {
    return this.queues[priority][0]?.since ?? Infinity;
  }
}
