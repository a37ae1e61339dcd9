import { type EventLoop, TURN_MS } from './event-loop.js';
import { Pacer } from './pacer.js';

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
/** New connections get at most two thirds of the time, so that a flood of them cannot stop all work. */
const MAX_YIELD_MS = 2 * TURN_MS;

export type Priority = 'normal' | 'low';

/** A request that the app has not seen yet. */
interface WaitingRequest {
  readonly priority: Priority;
  readonly since: number;
  /** Whether its client has hung up. */
  isAbandoned(): boolean;
  start(): void;
  refuse(): void;
}

/**
 * Admission control: decides when each request starts, and which are refused.
 * An overloaded Node server queues in the kernel, where nothing can see or answer a request. This keeps the loop's
 * turns short, so that requests are read as they come, and wait here instead. As in CoDel, the queue may absorb a
 * burst, but under overload it is held to a short target delay.
 */
export class Admission {
  readonly counts = { normal: { started: 0, refused: 0, abandoned: 0 }, low: { started: 0, refused: 0, abandoned: 0 } };
  private readonly queues: Record<Priority, WaitingRequest[]> = { normal: [], low: [] };
  private readonly pacer: Pacer;
  private lastRefusal = { at: -Infinity, idleTime: 0 };
  /** This turn of the loop. The previous turn's connection counts, since this one may read before it accepts. */
  private turn = { firstStartAt: Infinity, hasAccepted: false, previousHasAccepted: false, isWatched: false };
  private yieldingSince: number | undefined;
  private isSleeping = false;

  constructor(
    private readonly loop: EventLoop,
    private readonly onOverload: () => void,
  ) {
    this.pacer = new Pacer(loop);
  }

  get waiting(): number {
    return this.queues.normal.length + this.queues.low.length;
  }

  /** When the request that has waited longest came; Infinity if none waits. */
  get oldestSince(): number {
    return Math.min(this.queues.normal[0]?.since ?? Infinity, this.queues.low[0]?.since ?? Infinity);
  }

  get isOverloaded(): boolean {
    const { at, idleTime } = this.lastRefusal;
    return this.loop.now() - at < RECOVERY_MS && this.loop.idleTime() - idleTime < RECOVERY_IDLE_MS;
  }

  /** If true, the caller starts its request now. If false, it calls {@link enqueue}. */
  tryAdmit(priority: Priority): boolean {
    if (this.waiting > 0 || this.turn.hasAccepted || this.turn.previousHasAccepted) return false;
    const now = this.loop.now();
    if (this.isTurnFull(now) || this.pacer.delayMs(now) > 0) return false;

    this.noteStarted(priority, now);
    this.watchTurn();
    return true;
  }

  enqueue(request: WaitingRequest): void {
    this.queues[request.priority].push(request);
    if (this.waiting > MAX_WAITING) this.refuseOneOlderThan(Infinity);
    this.watchTurn();
  }

  noteConnection(): void {
    this.turn.hasAccepted = true;
    this.watchTurn();
  }

  /** A request that was started has ended. */
  readonly noteEnded = (): void => this.pacer.noteEnded();

  private watchTurn(): void {
    if (!this.turn.isWatched) this.loop.atEndOfTurn(this.serveQueue);
    this.turn.isWatched = true;
  }

  private readonly serveQueue = (): void => {
    const now = this.loop.now();
    this.shed(now);

    // Node accepts one connection in each turn. Behind turns full of work, new connections (so all probes) would wait
    // in the kernel without end. So while connections come in, turns are kept empty.
    this.yieldingSince ??= now;
    if (this.turn.hasAccepted && now - this.yieldingSince < MAX_YIELD_MS) return this.endTurn();
    this.yieldingSince = undefined;
    this.startNext();
  };

  private shed(now: number): void {
    if (this.waiting <= MIN_WAITING || this.pacer.isTooSlow) return;
    const backlogMs = this.waiting * this.pacer.costMs;
    const mustShed = this.isOverloaded || backlogMs > MAX_BACKLOG_MS || now - this.oldestSince > MAX_DELAY_MS;
    const cutoff = now - TARGET_DELAY_MS;
    while (mustShed && this.waiting > MIN_WAITING && this.oldestSince < cutoff) this.refuseOneOlderThan(cutoff);
  }

  /** Low priority goes first. */
  private refuseOneOlderThan(time: number): void {
    const { low, normal } = this.queues;
    const request = (low[0] && low[0].since < time ? low : normal).shift()!;
    if (!this.isOverloaded) this.onOverload();
    this.lastRefusal = { at: this.loop.now(), idleTime: this.loop.idleTime() };

    const outcome = request.isAbandoned() ? 'abandoned' : 'refused';
    this.counts[request.priority][outcome]++;
    if (outcome === 'refused') request.refuse();
  }

  private readonly startNext = (): void => {
    const now = this.loop.now();
    if (this.waiting === 0 || this.isTurnFull(now)) return this.endTurn();
    const delayMs = this.pacer.delayMs(now);
    if (delayMs > 0) return this.sleep(delayMs);

    // Nest runs a handler from a promise, so only then does the clock show what it took.
    this.loop.afterPromises(this.startNext);
    const request = this.queues.normal.shift() ?? this.queues.low.shift()!;
    if (request.isAbandoned()) {
      this.counts[request.priority].abandoned++;
    } else {
      this.noteStarted(request.priority, now);
      request.start();
    }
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
    const { hasAccepted } = this.turn;
    this.turn = { firstStartAt: Infinity, hasAccepted: false, previousHasAccepted: hasAccepted, isWatched: false };
    if (hasAccepted || (this.waiting > 0 && !this.isSleeping)) this.watchTurn();
  }

  private isTurnFull(now: number): boolean {
    return now - this.turn.firstStartAt >= TURN_MS;
  }

  private noteStarted(priority: Priority, now: number): void {
    this.counts[priority].started++;
    this.turn.firstStartAt = Math.min(this.turn.firstStartAt, now);
    this.pacer.noteStarted();
  }
}
