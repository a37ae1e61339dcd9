import { createHash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { publicReason } from '../config/public-reason.js';
import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { StoreSemaphore } from '../stores/locks.js';
import { type StoreAddress, storeKindOf } from '../stores/store-url.js';
import { waitAtMost } from '../stores/timeouts.js';
import type { LimitStore } from './limit-store.js';
import { HEARTBEAT_INTERVAL_MS, Membership } from './membership.js';
import { PostgresLimitStore } from './postgres.store.js';
import { RedisLimitStore } from './redis.store.js';

/** The longest that a call waits for a store that answers nobody. */
const CALL_TIMEOUT_MS = 200;
const TICK_MS = 25;

/** Keeps this replica in touch with the store, and says quickly when it is not. */
export class StoreConnection {
  readonly fleet: Membership;
  /** Settles when the first try to reach the store has. */
  readonly firstContact: Promise<void>;
  /** Undefined until then. */
  isUp: boolean | undefined;
  private readonly logger = new Logger('Resilience');
  private readonly replicaId = randomBytes(8).toString('hex');
  private readonly stopping = new AbortController();
  private store: LimitStore | undefined;
  private semaphore!: StoreSemaphore;

  constructor(
    private readonly address: StoreAddress,
    private readonly group: string,
    replicas: number,
  ) {
    this.fleet = new Membership(this.replicaId, replicas);
    this.firstContact = this.heartbeat();
    void this.firstContact.then(() => this.keepBeating());
  }

  async reserve(request: TokenRequest): Promise<TokenGrant | undefined> {
    if (this.isUp === undefined) await waitAtMost(this.firstContact, CALL_TIMEOUT_MS);
    if (!this.isUp) return undefined;
    return this.ask((store) => store.reserve(idOf(this.group, ...request.quota), request), CALL_TIMEOUT_MS);
  }

  /** Leaves the group, so that the others take over this replica's share at once. */
  async close(): Promise<void> {
    this.stopping.abort();
    const { store } = this;
    this.store = undefined;
    const leave = (): Promise<unknown> => store!.leave(idOf(this.group), this.replicaId);
    if (this.isUp) await this.semaphore.run(leave, CALL_TIMEOUT_MS).catch(() => {});
    store?.close();
  }

  private async keepBeating(): Promise<void> {
    const { signal } = this.stopping;
    while (await sleep(HEARTBEAT_INTERVAL_MS, true, { signal, ref: false }).catch(() => false)) await this.heartbeat();
  }

  private async heartbeat(): Promise<void> {
    if (!this.store) await this.connect();
    const heardAt = await this.ask((store) => store.heartbeat(idOf(this.group), this.replicaId), HEARTBEAT_INTERVAL_MS);
    if (!heardAt || !this.store) return;

    this.fleet.update(heardAt);
    if (this.isUp === false) this.logger.log('The store of the shared rate limits is back.');
    this.isUp = true;
  }

  private async connect(): Promise<void> {
    const Store = storeKindOf(this.address.url) === 'redis' ? RedisLimitStore : PostgresLimitStore;
    this.store = new Store(this.address);
    this.semaphore = new StoreSemaphore(this.store.concurrency, TICK_MS);
    await this.ask((store) => store.connect());
  }

  /** Undefined when the store is down. The next heartbeat then makes a new connection, which also finds a new primary. */
  private async ask<T>(question: (store: LimitStore) => Promise<T>, timeoutMs?: number): Promise<T | undefined> {
    const { store } = this;
    try {
      return store && (await this.semaphore.run(() => question(store), timeoutMs));
    } catch (error) {
      if (store === this.store) this.giveUp(error);
      return undefined;
    }
  }

  private giveUp(error: unknown): void {
    this.store!.close();
    this.store = undefined;
    this.fleet.noteOutage();
    if (this.isUp === false) return;

    this.isUp = false;
    const share = `this replica keeps to 1/${this.fleet.replicas} of each`;
    this.logger.warn(`The store of the shared rate limits is down, so ${share}: ${publicReason(error)}`);
  }
}

/** A key may be a user's text, or personal. Its hash is neither. */
function idOf(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
