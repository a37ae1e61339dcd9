import { performance } from 'node:perf_hooks';
import { nextTick } from 'node:process';
import { setImmediate, setTimeout } from 'node:timers';

/** What load shedding needs of the event loop. Times are in milliseconds. */
export interface EventLoop {
  now(): number;
  /** How long the loop has waited for something to do, in all. */
  idleTime(): number;
  /** Once this turn has read its sockets. From there, it means the next turn. */
  atEndOfTurn(callback: () => void): void;
  /** In this turn, once the promises that can settle have settled. */
  afterPromises(callback: () => void): void;
  after(delayMs: number, callback: () => void): void;
}

/** Not the app's `Clock`: under a test's manual clock or fake timers, requests would wait for ever. */
export const nodeEventLoop: EventLoop = {
  now: () => performance.now(),
  idleTime: () => performance.nodeTiming.idleTime,
  atEndOfTurn: (callback) => setImmediate(callback),
  afterPromises: (callback) => void Promise.resolve().then(() => nextTick(callback)),
  after: (delayMs, callback) => setTimeout(callback, Math.ceil(delayMs)),
};

/** The work that one turn may start. A probe, and each `await` of a request, waits about this long under overload. */
export const TURN_MS = 40;
/** New connections get at most two thirds of the time, so that a flood of them cannot stop all work. */
const MAX_YIELD_MS = 2 * TURN_MS;

/**
 * Says whether this turn of the event loop has room for more work.
 * Node accepts one connection in each turn. Behind turns full of work, new connections (so all probes) would wait in
 * the kernel without end. So while connections come in, turns are kept empty.
 */
export class Turn {
  private firstStartAt: number | undefined;
  private hasAccepted = false;
  private previousHasAccepted = false;
  private yieldingSince: number | undefined;

  /** The previous turn counts, since this one may read a request before it accepts its connection. */
  get mayHaveConnectionsWaiting(): boolean {
    return this.hasAccepted || this.previousHasAccepted;
  }

  noteConnection(): void {
    this.hasAccepted = true;
  }

  noteStart(now: number): void {
    this.firstStartAt ??= now;
  }

  hasRoom(now: number): boolean {
    return this.firstStartAt === undefined || now - this.firstStartAt < TURN_MS;
  }

  /** Whether to start nothing, and accept the next connection first. Ask once, when the sockets have been read. */
  yieldsToConnections(now: number): boolean {
    this.yieldingSince ??= now;
    if (this.hasAccepted && now - this.yieldingSince < MAX_YIELD_MS) return true;
    this.yieldingSince = undefined;
    return false;
  }

  end(): void {
    this.firstStartAt = undefined;
    this.previousHasAccepted = this.hasAccepted;
    this.hasAccepted = false;
  }
}
