import { createHash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { publicReason } from '../config/public-reason.js';
import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { noAnswer, STORE_TIMEOUT_MS, waitAtMost } from '../stores/timeouts.js';
import { storeKindOf } from '../stores/store-url.js';
import { HEARTBEAT_INTERVAL_MS, Membership } from './membership.js';
import type { LimitStore, LimitStoreOptions } from './limit-store.js';
import { PostgresLimitStore } from './postgres.store.js';
import { RedisLimitStore } from './redis.store.js';

/** The longest that a call waits for a store that answers nobody. */
const CALL_TIMEOUT_MS = 200;
const TICK_MS = 50;

export interface StoreConnectionOptions extends LimitStoreOptions {
  readonly group: string;
  readonly replicas: number;
}

/** Keeps this replica in touch with the store, and says quickly when it is not. */
export class StoreConnection {
  readonly fleet: Membership;
  /** Settles when the first try to reach the store has. */
  readonly firstContact: Promise<void>;
  private readonly logger = new Logger('Resilience');
  private readonly replicaId = randomBytes(8).toString('hex');
  private readonly groupId: string;
  private readonly stopping = new AbortController();
  private store: LimitStore | undefined;
  private state: 'unknown' | 'up' | 'down' = 'unknown';
  private replies = 0;

  constructor(private readonly options: StoreConnectionOptions) {
    this.groupId = idOf([options.group]);
    this.fleet = new Membership(this.replicaId, options.replicas);
    this.firstContact = this.heartbeat();
    void this.firstContact.then(() => this.keepBeating());
  }

  get isUp(): boolean {
    return this.state === 'up';
  }

  async reserve(request: TokenRequest): Promise<TokenGrant | undefined> {
    if (this.state === 'unknown') await waitAtMost(this.firstContact, CALL_TIMEOUT_MS);
    const { store } = this;
    if (!store || !this.isUp) return undefined;
    try {
      return await this.within(CALL_TIMEOUT_MS, store.reserve(idOf([this.options.group, ...request.quota]), request));
    } catch (error) {
      this.giveUpOn(store, error);
      return undefined;
    }
  }

  /** Leaves the group, so that the others take over this replica's share at once. */
  async close(): Promise<void> {
    this.stopping.abort();
    const { store, isUp } = this;
    this.store = undefined;
    if (isUp) await this.within(CALL_TIMEOUT_MS, store!.leave(this.groupId, this.replicaId)).catch(() => {});
    store?.close();
  }

  private async keepBeating(): Promise<void> {
    const { signal } = this.stopping;
    while (await sleep(HEARTBEAT_INTERVAL_MS, true, { signal, ref: false }).catch(() => false)) await this.heartbeat();
  }

  private async heartbeat(): Promise<void> {
    const isNew = !this.store;
    const store = (this.store ??= this.newStore());
    try {
      if (isNew) await this.within(STORE_TIMEOUT_MS, store.connect());
      const heartbeats = await this.within(HEARTBEAT_INTERVAL_MS, store.heartbeat(this.groupId, this.replicaId));
      if (store !== this.store) return;

      this.fleet.update(heartbeats);
      if (this.state === 'down') this.logger.log('The store of the shared rate limits is back.');
      this.state = 'up';
    } catch (error) {
      this.giveUpOn(store, error);
    }
  }

  /**
   * The timeout runs from the store's last reply, so a long queue does not look like an outage. It is counted in
   * ticks, so neither does a stall of our own event loop.
   */
  private within<T>(timeoutMs: number, answer: Promise<T>): Promise<T> {
    let { replies } = this;
    let silentMs = 0;
    let timer: NodeJS.Timeout;
    const timeout = new Promise<never>((_resolve, reject) => {
      timer = setInterval(() => {
        silentMs = replies === this.replies ? silentMs + TICK_MS : 0;
        replies = this.replies;
        if (silentMs >= timeoutMs) reject(noAnswer(timeoutMs));
      }, TICK_MS);
    });
    const counted = answer.finally(() => this.replies++);
    return Promise.race([counted, timeout]).finally(() => clearInterval(timer));
  }

  private newStore(): LimitStore {
    const Store = storeKindOf(this.options.url) === 'redis' ? RedisLimitStore : PostgresLimitStore;
    return new Store(this.options);
  }

  /** The next heartbeat makes a new connection, which also finds a new primary. */
  private giveUpOn(store: LimitStore, error: unknown): void {
    if (store !== this.store) return;
    store.close();
    this.store = undefined;
    this.fleet.noteOutage();
    if (this.state === 'down') return;

    this.state = 'down';
    const share = `this replica keeps to 1/${this.fleet.replicas} of each`;
    this.logger.warn(`The store of the shared rate limits is down, so ${share}: ${publicReason(error)}`);
  }
}

/** A key may be a user's text, or personal. Its hash is neither. */
function idOf(parts: readonly string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
