import { createHash, randomBytes } from 'node:crypto';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { publicReason } from '../config/public-reason.js';
import type { TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { noAnswer, STORE_TIMEOUT_MS } from '../stores/timeouts.js';
import { storeKindOf } from '../stores/store-url.js';
import { CHECK_IN_EVERY_MS, FleetView } from './fleet-view.js';
import type { LimitStore, LimitStoreOptions } from './limit-store.js';
import { PostgresLimitStore } from './postgres.store.js';
import { RedisLimitStore } from './redis.store.js';

/** The longest that a call waits for the store. */
const CALL_PATIENCE_MS = 200;

export interface StoreLinkOptions extends LimitStoreOptions {
  readonly group: string;
  readonly replicas: number;
}

/** Keeps this replica in touch with the store, and says quickly when it is not. */
export class StoreLink {
  readonly fleet: FleetView;
  /** Settles when the first try to reach the store has. */
  readonly firstContact: Promise<void>;
  private readonly logger = new Logger('Resilience');
  private readonly replicaId = randomBytes(8).toString('hex');
  private readonly groupId: string;
  private readonly stopping = new AbortController();
  private store: LimitStore | undefined;
  private state: 'unknown' | 'up' | 'down' = 'unknown';

  constructor(private readonly options: StoreLinkOptions) {
    this.groupId = idOf([options.group]);
    this.fleet = new FleetView(this.replicaId, options.replicas);
    this.firstContact = this.checkIn();
    void this.firstContact.then(() => this.keepCheckingIn());
  }

  get isUp(): boolean {
    return this.state === 'up';
  }

  async reserve(request: TokenRequest): Promise<TokenGrant | undefined> {
    const { store } = this;
    if (!store || !this.isUp) return undefined;
    try {
      return await within(CALL_PATIENCE_MS, store.reserve(idOf([this.options.group, ...request.bucket]), request));
    } catch (error) {
      this.giveUpOn(store, error);
      return undefined;
    }
  }

  /** Checks out, so that the others take over this replica's share at once. */
  async close(): Promise<void> {
    this.stopping.abort();
    const { store, isUp } = this;
    this.store = undefined;
    if (isUp) await within(CALL_PATIENCE_MS, store!.checkOut(this.groupId, this.replicaId)).catch(() => {});
    store?.close();
  }

  private async keepCheckingIn(): Promise<void> {
    const { signal } = this.stopping;
    while (await sleep(CHECK_IN_EVERY_MS, true, { signal, ref: false }).catch(() => false)) await this.checkIn();
  }

  private async checkIn(): Promise<void> {
    const isNew = !this.store;
    const store = (this.store ??= this.newStore());
    try {
      if (isNew) await within(STORE_TIMEOUT_MS, store.connect());
      const rollCall = await within(CHECK_IN_EVERY_MS, store.checkIn(this.groupId, this.replicaId));
      if (store !== this.store) return;

      this.fleet.update(rollCall);
      if (this.state === 'down') this.logger.log('The store of the shared rate limits is back.');
      this.state = 'up';
    } catch (error) {
      this.giveUpOn(store, error);
    }
  }

  private newStore(): LimitStore {
    const Store = storeKindOf(this.options.url) === 'redis' ? RedisLimitStore : PostgresLimitStore;
    return new Store(this.options);
  }

  /** The next check-in makes a new connection, which also finds a new primary. */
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

function within<T>(limitMs: number, answer: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    // After a stall of our own event loop, the answer may be waiting to be read.
    const giveUp = (): void => void setImmediate().then(() => reject(noAnswer(limitMs)));
    const timer = setTimeout(giveUp, limitMs);
    void answer.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
