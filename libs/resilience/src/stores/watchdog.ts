import type { Socket } from 'node:net';
import { noAnswer, STORE_TIMEOUT_MS, TICK_MS } from './timeouts.js';

export interface WatchedConnection {
  /** Its socket of the moment. */
  readonly socket: Socket | undefined;
  /** How long the answer that it is waiting for may take. Undefined while it waits for none. */
  readonly timeoutMs: number | undefined;
  /** True once it will never be used again. */
  readonly ended: boolean;
}

interface Observation {
  socket: Socket | undefined;
  bytesRead: number | undefined;
  /** Since it last received anything. */
  quietMs: number;
  /** The part of that in which it has been waiting for an answer. */
  unansweredMs: number;
}

/**
 * Ends connections that have gone silent, so that their clients make new ones. A firewall or a failover can leave a
 * connection open with nobody at the other end, and TCP takes a quarter of an hour to notice.
 */
export class Watchdog {
  private readonly observations = new Map<WatchedConnection, Observation>();
  private readonly timer = setInterval(() => this.tick(), TICK_MS).unref();

  add(connection: WatchedConnection): void {
    this.observations.set(connection, { socket: undefined, bytesRead: undefined, quietMs: 0, unansweredMs: 0 });
  }

  /** Whatever waits on a connection fails with `reason`. */
  dropAll(reason?: Error): void {
    for (const { socket } of this.observations.keys()) socket?.destroy(reason);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private tick(): void {
    let exceededMs: number | undefined;
    for (const [connection, observation] of this.observations) {
      if (connection.ended) {
        this.observations.delete(connection);
        continue;
      }
      observe(connection, observation);
      if (observation.unansweredMs >= (connection.timeoutMs ?? Infinity)) exceededMs = connection.timeoutMs;
    }
    if (exceededMs !== undefined) this.dropQuiet(noAnswer(exceededMs));
  }

  /** What silenced one has most likely silenced the idle ones too, and trying each in turn would outlast a lease. */
  private dropQuiet({ message }: DOMException): void {
    const reason = Object.assign(new Error(`${message}, so the connection is replaced`), { code: 'ETIMEDOUT' });
    for (const { socket, quietMs } of this.observations.values()) {
      if (quietMs >= STORE_TIMEOUT_MS) socket?.destroy(reason);
    }
  }
}

function observe({ socket, timeoutMs }: WatchedConnection, observation: Observation): void {
  const hasNews = socket !== observation.socket || socket?.bytesRead !== observation.bytesRead;
  observation.socket = socket;
  observation.bytesRead = socket?.bytesRead;
  observation.quietMs = hasNews ? 0 : observation.quietMs + TICK_MS;
  observation.unansweredMs = hasNews || timeoutMs === undefined ? 0 : observation.unansweredMs + TICK_MS;
}
