import type { Pool, PoolClient, QueryResult } from 'pg';
import { propertyOf } from '../../core/failure/causes.js';
import { requirePackage } from '../../packages/optional-packages.js';
import type { StoreAddress } from '../store-url.js';
import { Watchdog } from '../watchdog.js';
import { clientConfig } from './client-config.js';
import { Session, type SessionOptions } from './session.js';

/** Ten for queries, and one that listens for new jobs. */
const MOST_CONNECTIONS = 11;

/** A deadlock, a serialization failure and a lock's timeout. The statement was undone, so it can be repeated. */
const CONFLICTS = new Set<unknown>(['40P01', '40001', '55P03']);
const MOST_TRIES = 4;

/** What a session says when it keeps a plan from before a migration. A new session has none. */
const OUTDATED_PLAN = new Set<unknown>(['0A000', '42804']);

const READ_ONLY = '25006';

export type PoolOptions = StoreAddress & SessionOptions;

/** A pg pool whose connections have our settings, also behind a pooler, and are replaced when they go silent. */
export class SessionPool {
  private readonly watchdog = new Watchdog();
  private readonly sessions = new WeakMap<object, Session>();
  private readonly pool: Pool;

  constructor(options: PoolOptions) {
    const pg = requirePackage('pg');
    const { watchdog, sessions } = this;

    // The pool tells of a client only once it has connected, and a connection can go silent before that.
    class Client extends pg.Client {
      constructor() {
        super(clientConfig(options));
        const session = new Session(this, options);
        sessions.set(this, session);
        watchdog.add(session);
      }
    }

    this.pool = new pg.Pool({ max: MOST_CONNECTIONS, ...options.connection, Client });
    // An idle connection that drops is replaced when one is next needed.
    this.pool.on('error', () => {});
  }

  async query(sql: string, params?: readonly unknown[], timeoutMs?: number): Promise<QueryResult> {
    for (let tries = 1; ; tries++) {
      const session = await this.take();
      try {
        const result = await session.query(sql, params, timeoutMs);
        (session.client as unknown as PoolClient).release();
        return result;
      } catch (error) {
        this.discard(session);
        const code = propertyOf(error, 'code');
        // After a failover all our connections are to the old primary, and new ones reach the new.
        if (code === READ_ONLY) this.watchdog.dropAll(error as Error);
        if (tries >= this.mostTriesFor(code)) throw error;
      }
    }
  }

  /** A session for the caller alone, until it is discarded. */
  async take(): Promise<Session> {
    const session = this.sessions.get(await this.pool.connect())!;
    try {
      if (!session.route) await session.prepare();
      return session;
    } catch (error) {
      this.discard(session);
      throw error;
    }
  }

  discard({ client }: Session): void {
    (client as unknown as PoolClient).release(true);
  }

  /** Says goodbye on the idle connections, and waits for none, since a silent one would never close. */
  close(): void {
    this.watchdog.stop();
    this.pool.end().catch(() => {});
    this.watchdog.dropAll();
  }

  private mostTriesFor(code: unknown): number {
    // Each try discards one session, and all of them may be outdated.
    if (OUTDATED_PLAN.has(code)) return this.pool.options.max + 1;
    return CONFLICTS.has(code) ? MOST_TRIES : 1;
  }
}
