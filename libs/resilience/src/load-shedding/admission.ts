import type { EventLoop } from './event-loop.js';
import { Overload } from './overload.js';
import { Pace } from './pace.js';
import { RequestCost } from './request-cost.js';
import { type Priority, RequestQueue, type WaitingRequest } from './request-queue.js';
import { Turn } from './turn.js';

/** A request that has waited this long is late. Under overload, it is refused. */
const LATE_MS = 100;
/** So few are never late: with slow handlers, chance alone makes a queue this long. */
const FEW_WAITING = 5;
/** Bounds the memory, whatever the rate. */
export const MOST_WAITING = 5000;

type Outcome = 'started' | 'refused' | 'abandoned';

/**
 * Decides when each request starts, and which are refused.
 * An overloaded Node server queues in the kernel, where nothing can see or answer a request. This keeps the loop's
 * turns short, so that requests are read as they come, and wait here instead.
 */
export class Admission {
  readonly counts: Record<Priority, Record<Outcome, number>> = {
    normal: { started: 0, refused: 0, abandoned: 0 },
    low: { started: 0, refused: 0, abandoned: 0 },
  };
  readonly queue = new RequestQueue();
  readonly overload: Overload;
  private readonly turn = new Turn();
  private readonly cost: RequestCost;
  private readonly pace: Pace;
  private isWatchingTurn = false;
  private isSleeping = false;

  constructor(
    private readonly loop: EventLoop,
    onOverload: () => void,
  ) {
    this.overload = new Overload(loop, onOverload);
    this.cost = new RequestCost(loop);
    this.pace = new Pace(loop.now());
  }

  /** If true, the caller starts its request now. If false, it calls {@link enqueue}. */
  admitsAtOnce(priority: Priority): boolean {
    if (this.queue.size > 0 || this.turn.mayHaveConnectionsWaiting) return false;
    const now = this.loop.now();
    if (!this.turn.hasRoom(now) || this.pace.waitMs(now) > 0) return false;

    this.noteStart(priority, now);
    this.watchTurn();
    return true;
  }

  enqueue(request: WaitingRequest): void {
    this.queue.add(request, this.loop.now());
    if (this.queue.size > MOST_WAITING) this.refuse(this.queue.take('low') ?? this.queue.takeNext()!);
    this.watchTurn();
  }

  noteConnection(): void {
    this.turn.noteConnection();
    this.watchTurn();
  }

  /** A request that was started has ended. */
  readonly noteEnded = (): void => this.cost.noteEnded();

  private watchTurn(): void {
    if (this.isWatchingTurn) return;
    this.isWatchingTurn = true;
    this.loop.atEndOfTurn(this.serveQueue);
  }

  private readonly serveQueue = (): void => {
    const now = this.loop.now();
    this.refuseLate(now - LATE_MS);
    if (this.turn.yieldsToConnections(now)) this.endTurn();
    else this.startNext();
  };

  private refuseLate(lateBefore: number): void {
    const { queue, overload } = this;
    const isBehind = (): boolean => queue.size > FEW_WAITING && queue.oldestSince < lateBefore;
    if (!isBehind()) return overload.noteCaughtUp();

    overload.noteBehind();
    if (!overload.isOn || this.cost.isInDoubt) return;
    while (isBehind()) this.refuse(queue.takeOlderThan(lateBefore)!);
  }

  private readonly startNext = (): void => {
    if (this.queue.size === 0) return this.endTurn();
    const now = this.loop.now();
    if (!this.turn.hasRoom(now)) return this.endTurn();
    const waitMs = this.pace.waitMs(now);
    if (waitMs > 0) return this.sleep(waitMs);

    // Nest runs a handler from a promise, so only then does the clock show what it took.
    this.loop.afterPromises(this.startNext);
    this.start(this.queue.takeNext()!, now);
  };

  private sleep(waitMs: number): void {
    this.cost.noteHeldBack();
    if (!this.isSleeping) this.loop.after(waitMs, this.wake);
    this.isSleeping = true;
    this.endTurn();
  }

  private readonly wake = (): void => {
    this.isSleeping = false;
    this.watchTurn();
  };

  private endTurn(): void {
    this.turn.end();
    this.isWatchingTurn = false;
    if (this.queue.size === 0) this.overload.noteCaughtUp();
    const hasWork = this.queue.size > 0 && !this.isSleeping;
    if (hasWork || this.turn.mayHaveConnectionsWaiting) this.watchTurn();
  }

  private start(request: WaitingRequest, now: number): void {
    if (request.isAbandoned) return this.drop(request);
    this.noteStart(request.priority, now);
    request.start();
  }

  private refuse(request: WaitingRequest): void {
    this.overload.noteRefusal();
    if (request.isAbandoned) return this.drop(request);
    this.counts[request.priority].refused++;
    request.refuse();
  }

  private drop({ priority }: WaitingRequest): void {
    this.counts[priority].abandoned++;
  }

  private noteStart(priority: Priority, now: number): void {
    this.counts[priority].started++;
    this.turn.noteStart(now);
    this.pace.spend(this.cost.ms);
  }
}
