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
