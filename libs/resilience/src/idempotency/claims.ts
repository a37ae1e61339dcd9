import { randomUUID } from 'node:crypto';
import { Logger } from '@nestjs/common';
import { publicReason } from '../config/public-reason.js';
import { detached } from '../core/engine/scope.js';
import { StoreSemaphore } from '../stores/locks.js';
import { misconfigurationIn } from '../stores/misconfiguration.js';
import type { KeyStore, OwnKey, TakenKey } from './key-store.js';
import type { KeyedRequest } from './keyed-request.js';

const HEARTBEATS_PER_LEASE = 4;
const SWEEP_EVERY_MS = 60_000;
const RETRY_WRITES_FOR_MS = 600_000;
/** Bounds what an outage under load leaves to be freed. */
const MAX_DOUBTFUL_CLAIMS = 1000;

/** A key that a request of this process holds. */
export class Claim {
  readonly owner = randomUUID();
  /** Set once the request is over. With no answer, the key is to be freed. */
  end: { readonly answer: string | null; readonly at: number } | undefined;
  heartbeats = 0;
  isWriting = false;
  /** True once no answer can be expected. The lease is then left to run out. */
  isAbandoned = (): boolean => false;

  constructor(readonly request: KeyedRequest) {}
}

/** Takes keys, keeps their leases, and gets each one's end into the store, through an outage too. */
export class Claims {
  /** What is wrong with the store's setup, until it has worked once. */
  misconfiguration: string | undefined;
  private readonly logger = new Logger('Idempotency');
  private readonly semaphore = new StoreSemaphore();
  private readonly held = new Set<Claim>();
  /** The store may have granted these though we heard nothing. Their handlers never ran. */
  private readonly doubtful = new Set<Claim>();
  private taking = 0;
  private connecting: Promise<void> | undefined;
  private isFailing = false;
  private sweptAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: KeyStore,
    private readonly times: { readonly lease: number; readonly keep: number },
  ) {}

  get isBusy(): boolean {
    return this.held.size + this.taking > 0;
  }

  start(): void {
    this.timer = setInterval(() => this.heartbeat(), this.times.lease / HEARTBEATS_PER_LEASE).unref();
    this.heartbeat();
  }

  close(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.store.close();
  }

  async take(request: KeyedRequest): Promise<Claim | TakenKey> {
    const claim = new Claim(request);
    let wasSent = false;
    this.taking++;
    try {
      const taken = await this.use(() => {
        wasSent = true;
        return this.store.takeIfFree(this.keyOf(claim));
      });
      if (!taken) this.held.add(claim);
      return taken ?? claim;
    } catch (error) {
      claim.end = { answer: null, at: performance.now() };
      if (wasSent && this.doubtful.size < MAX_DOUBTFUL_CLAIMS) this.doubtful.add(claim);
      throw error;
    } finally {
      this.taking--;
    }
  }

  /** Stores the answer, or frees the key if there is none. When that fails, the heartbeat tries again. */
  settle(claim: Claim, answer: string | null): Promise<void> {
    claim.end = { answer, at: performance.now() };
    this.held.add(claim);
    return this.write(claim);
  }

  private keyOf({ request, owner, end }: Claim): OwnKey {
    const { lease, keep } = this.times;
    // A key must not expire under a handler that runs.
    const keepMs = Math.ceil(end ? keep : Math.max(keep, lease));
    return { ...request, owner, answer: end?.answer ?? null, leaseMs: Math.ceil(lease), keepMs };
  }

  private heartbeat(): void {
    for (const claim of [...this.held, ...this.doubtful]) {
      const isHopeless = claim.end ? performance.now() - claim.end.at > RETRY_WRITES_FOR_MS : claim.isAbandoned();
      // A claim that is younger than one beat has lease enough.
      const isDue = claim.end !== undefined || claim.heartbeats++ > 0;
      if (isHopeless) this.forget(claim);
      else if (isDue && !claim.isWriting) void this.write(claim);
    }
    if (!this.connecting || performance.now() - this.sweptAt >= SWEEP_EVERY_MS) this.sweep().catch(() => {});
  }

  private async write(claim: Claim): Promise<void> {
    const { end } = claim;
    const key = this.keyOf(claim);
    claim.isWriting = true;
    try {
      await this.use(() => (end?.answer === null ? this.store.freeIfOwned(key) : this.store.updateIfOwned(key)));
      if (end) this.forget(claim);
    } catch {
      // `use` has logged it, and the claim stays for the next heartbeat.
    }
    claim.isWriting = false;
  }

  private forget(claim: Claim): void {
    this.held.delete(claim);
    this.doubtful.delete(claim);
  }

  private async sweep(): Promise<void> {
    this.sweptAt = performance.now();
    await this.connect();
    let hasMore = this.store.removeExpired !== undefined;
    while (hasMore && this.timer) hasMore = await this.use(() => this.store.removeExpired!());
  }

  private async use<T>(operation: () => Promise<T>): Promise<T> {
    await this.connect();
    return this.reported(this.semaphore.run(operation));
  }

  /** Detached, since the connection must not belong to the request that happens to open it. */
  private connect(): Promise<void> {
    this.connecting ??= this.reported(detached(() => this.store.connect())).then(
      () => (this.misconfiguration = undefined),
      (error: unknown) => {
        this.connecting = undefined;
        this.misconfiguration = misconfigurationIn(error);
        throw error;
      },
    );
    return this.connecting;
  }

  /** Logs when an outage begins and ends. */
  private async reported<T>(operation: Promise<T>): Promise<T> {
    try {
      const result = await operation;
      if (this.isFailing) this.logger.log('The store of idempotency keys works again');
      this.isFailing = false;
      return result;
    } catch (error) {
      const isNews = !this.isFailing && this.timer !== undefined;
      if (isNews) this.logger.error(`Idempotent routes answer 503, as their store fails: ${publicReason(error)}`);
      this.isFailing = true;
      throw error;
    }
  }
}
