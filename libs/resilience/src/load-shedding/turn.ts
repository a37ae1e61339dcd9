import { TURN_MS } from './event-loop.js';

/** New connections get at most two thirds of the time, so that a flood of them cannot stop all work. */
const LONGEST_YIELD_MS = 2 * TURN_MS;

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
    if (this.hasAccepted && now - this.yieldingSince < LONGEST_YIELD_MS) return true;
    this.yieldingSince = undefined;
    return false;
  }

  end(): void {
    this.firstStartAt = undefined;
    this.previousHasAccepted = this.hasAccepted;
    this.hasAccepted = false;
  }
}
