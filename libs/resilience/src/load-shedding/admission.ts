import { type EventLoop, Turn } from './event-loop.js';
import { Pacer } from './pacer.js';
import { type Priority, type WaitingRequest, WaitQueue } from './wait-queue.js';

/** Under overload, a request is refused once it has waited this long. */
const TARGET_DELAY_MS = 100;
/**
 * An overload begins when the queue holds this much work. A delay alone would not tell it from a few costly requests
 * in a row, which make a long wait, but a short queue that is soon served.
 */
const MAX_BACKLOG_MS = 600;
/** It also begins at this delay, for when the costly requests are themselves the overload. */
const MAX_DELAY_MS = 1000;
/** It ends when the loop has idled this long since the last refusal. */
const RECOVERY_IDLE_MS = 100;
/** Or when this long has passed since then, as other work may keep the loop from idling. */
const RECOVERY_MS = 1000;
/** So short a queue is never shed: with slow handlers, chance alone makes it. */
const MIN_WAITING = 5;
/** Bounds the memory, whatever the rate. */
export const MAX_WAITING = 5000;

type Outcome = 'started' | 'refused' | 'abandoned';

/**
 * Admission control: decides when each request starts, and which are refused.
 * An overloaded Node server queues in the kernel, where nothing can see or answer a request. This keeps the loop's
 * turns short, so that requests are read as they come, and wait here instead. As in CoDel, the queue may absorb a
 * burst, but under overload it is held to a short target delay.
 */
export class Admission {
  readonly counts: Record<Priority, Record<Outcome, number>> = {
    normal: { started: 0, refused: 0, abandoned: 0 },
    low: { started: 0, refused: 0, abandoned: 0 },
  };
  readonly queue = new WaitQueue();
  private readonly turn = new Turn();
  private readonly pacer: Pacer;
  private lastRefusalAt = -Infinity;
  private idleTimeAtRefusal = 0;
  private isWatchingTurn = false;
  private isSleeping = false;

  constructor(
    private readonly loop: EventLoop,
    private readonly onOverload: () => void,
  ) {
    this.pacer = new Pacer(loop);
  }

  get isOverloaded(): boolean {
    if (this.loop.now() - this.lastRefusalAt >= RECOVERY_MS) return false;
    return this.loop.idleTime() - this.idleTimeAtRefusal < RECOVERY_IDLE_MS;
  }

  /** If true, the caller starts its request now. If false, it calls {@link enqueue}. */
  tryAdmit(priority: Priority): boolean {
    if (this.queue.size > 0 || this.turn.mayHaveConnectionsWaiting) return false;
    const now = this.loop.now();
    if (!this.turn.hasRoom(now) || this.pacer.delayMs(now) > 0) return false;

    this.noteStarted(priority, now);
    this.watchTurn();
    return true;
  }

  enqueue(request: WaitingRequest): void {
    this.queue.add(request, this.loop.now());
    if (this.queue.size > MAX_WAITING) this.refuse(this.queue.takeOlderThan(Infinity)!);
    this.watchTurn();
  }

  noteConnection(): void {
    this.turn.noteConnection();
    this.watchTurn();
  }

  /** A request that was started has ended. */
  readonly noteEnded = (): void => this.pacer.noteEnded();

  private watchTurn(): void {
    if (this.isWatchingTurn) return;
    this.isWatchingTurn = true;
    this.loop.atEndOfTurn(this.serveQueue);
  }

  private readonly serveQueue = (): void => {
    const now = this.loop.now();
    if (this.mustShed(now)) this.refuseOlderThan(now - TARGET_DELAY_MS);
    if (this.turn.yieldsToConnections(now)) this.endTurn();
    else this.startNext();
  };

  private mustShed(now: number): boolean {
    if (this.queue.size <= MIN_WAITING || this.pacer.isTooSlow) return false;
    const backlogMs = this.queue.size * this.pacer.costMs;
    const delayMs = now - this.queue.oldestSince;
    return this.isOverloaded || backlogMs > MAX_BACKLOG_MS || delayMs > MAX_DELAY_MS;
  }

  private refuseOlderThan(time: number): void {
    const { queue } = this;
    while (queue.size > MIN_WAITING && queue.oldestSince < time) this.refuse(queue.takeOlderThan(time)!);
  }

  private readonly startNext = (): void => {
    if (this.queue.size === 0) return this.endTurn();
    const now = this.loop.now();
    if (!this.turn.hasRoom(now)) return this.endTurn();
    const delayMs = this.pacer.delayMs(now);
    if (delayMs > 0) return this.sleep(delayMs);

    // Nest runs a handler from a promise, so only then does the clock show what it took.
    this.loop.afterPromises(this.startNext);
    this.start(this.queue.takeNext()!, now);
  };

  private sleep(delayMs: number): void {
    this.pacer.noteHeldBack();
    if (!this.isSleeping) this.loop.after(delayMs, this.wake);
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
    const hasWork = this.queue.size > 0 && !this.isSleeping;
    if (hasWork || this.turn.mayHaveConnectionsWaiting) this.watchTurn();
  }

  private start(request: WaitingRequest, now: number): void {
    if (request.isAbandoned()) return this.drop(request);
    this.noteStarted(request.priority, now);
    request.start();
  }

  private refuse(request: WaitingRequest): void {
    if (!this.isOverloaded) this.onOverload();
    this.lastRefusalAt = this.loop.now();
    this.idleTimeAtRefusal = this.loop.idleTime();

    if (request.isAbandoned()) return this.drop(request);
    this.counts[request.priority].refused++;
    request.refuse();
  }

  private drop({ priority }: WaitingRequest): void {
    this.counts[priority].abandoned++;
  }

  private noteStarted(priority: Priority, now: number): void {
    this.counts[priority].started++;
    this.turn.noteStart(now);
    this.pacer.noteStarted();
  }
}
