import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { Logger } from '@nestjs/common';
import { cancelOnAbort, type Pool } from '../pool.js';
import { publicReason } from '../public-reason.js';

interface PgClient extends EventEmitter {
  connection?: { stream: Duplex };
  query(sql: string): Promise<unknown>;
  release(destroy?: boolean): void;
}

/** What pg and its forks share through the `pg-pool` package. */
export interface PgPool extends EventEmitter {
  options: { min?: number; max: number; idleTimeoutMillis?: number | null };
  totalCount: number;
  idleCount: number;
  _clients: PgClient[];
  connect(): Promise<PgClient>;
}

export function pgPool(pool: PgPool): Pool {
  const { min = 0, max, idleTimeoutMillis } = pool.options;
  return {
    source: pool,
    min,
    max,
    keeps: { count: idleTimeoutMillis ? min : Infinity, option: 'min' },
    busy: () => pool.totalCount - pool.idleCount,
    async acquire(signal) {
      // Unheard, the loss of one of the idle connections that we leave behind would end the process.
      if (pool.listenerCount('error') === 0) pool.on('error', logIdleLoss);
      const before = pool.totalCount;
      const pending = pool.connect();
      // By default pg waits on a silent server for ever, and that would use up the pool and hang its `end()`.
      const opening = pool._clients[before];
      const client = await cancelOnAbort(pending, signal, () => opening?.connection?.stream.destroy());
      return {
        connection: client,
        query: (sql) => client.query(sql),
        release: () => client.release(),
        destroy: () => client.release(true),
      };
    },
  };
}

function logIdleLoss(error: unknown): void {
  new Logger('Warmup').warn(`An idle connection was lost: ${publicReason(error)}`);
}
