import { detached } from '../../core/engine/current-scope.js';
import { JobStoreUnavailableError } from '../base.scheduler.js';
import { type PgliteStore, WouldDeadlockError } from '../embedded/pglite.store.js';
import { describeError } from '../storable.js';
import { openDriver } from '../stores/open-driver.js';
import type { DriverOptions, StoreDriver } from '../stores/store-driver.js';
import { StoreStatus } from '../stores/store-status.js';
import { Turns } from '../stores/turns.js';
import { waitAtMost } from '../../stores/wait-at-most.js';
import { bullmq } from './bullmq.js';
import { escapeName, type StoredQueue } from './stored-format.js';

const UNAVAILABLE = 'The job store (resilience.jobs.url) is unavailable.';

/** BullMQ writes an event for each step of each job. Nothing here reads them. */
const FEW_EVENTS = { events: { maxLen: 1000 } };

export type StoreOptions = Omit<DriverOptions, 'queueName'> & { readonly queue: string };

/** One service's queue in a store that may be down, at start or later. */
export class StoreConnection {
  readonly status = new StoreStatus(() => this.probe());
  private readonly turns = new Turns();
  private opening: Promise<StoredQueue> | undefined;
  private isPrepared = false;
  private connection: object | undefined;
  private closed = false;

  private constructor(
    readonly queueName: string,
    readonly driver: StoreDriver,
  ) {}

  static async create({ queue, ...options }: StoreOptions, embedded?: PgliteStore): Promise<StoreConnection> {
    const queueName = escapeName(queue);
    const driver = await openDriver({ ...options, queueName }, embedded);
    const store = new StoreConnection(queueName, driver);
    // The embedded store has one connection, which a transaction of the app's would hold while the queue tried to open.
    if (embedded) await store.ready();
    return store;
  }

  /** BullMQ remembers a failed first connection for good, so a queue is kept only once it is ready. */
  async queue(): Promise<StoredQueue> {
    if (this.closed) throw new Error('The app has shut down');
    this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  /** BullMQ's `connection` option, which a worker shares with the queue. */
  async sharedConnection(): Promise<object> {
    await this.queue();
    return this.connection!;
  }

  /** Fails with a `JobStoreUnavailableError`, within seconds if the store is silent. */
  async use<T>(work: (queue: StoredQueue) => Promise<T>): Promise<T> {
    try {
      return await detached(() => this.turns.take(async () => work(await this.queue())));
    } catch (error) {
      throw this.unavailable(error);
    }
  }

  /** As `use`, for storing a job, which is the truest test of the store. */
  async useToEnqueue<T>(work: (queue: StoredQueue) => Promise<T>): Promise<T> {
    try {
      const result = await this.use(work);
      this.status.enqueueSucceeded();
      return result;
    } catch (error) {
      const isCallersMistake = (error as Error).cause instanceof WouldDeadlockError;
      if (!isCallersMistake) this.status.enqueueFailed(error as Error);
      throw error;
    }
  }

  /** Resolves once the tables are there. It then takes no turn: the caller may hold locks that a turn waits for. */
  async ready(): Promise<void> {
    if (!this.isPrepared) await this.use(async () => {});
  }

  readonly report = (error: unknown): void => {
    this.status.failed(this.unavailable(error));
  };

  async close(): Promise<void> {
    this.closed = true;
    this.status.close();
    await waitAtMost(this.driver.close());
  }

  private probe(): Promise<{ storeTime: number; askedAt: number }> {
    return this.use(async () => {
      const askedAt = Date.now();
      return { askedAt, storeTime: await this.driver.probe() };
    });
  }

  private unavailable(error: unknown): JobStoreUnavailableError {
    if (error instanceof JobStoreUnavailableError) return error;
    const cause = this.driver.explain?.(error) ?? error;
    return new JobStoreUnavailableError(`${UNAVAILABLE} ${describeError(cause)}`, { cause });
  }

  private async open(): Promise<StoredQueue> {
    this.connection = await this.driver.connect();
    const options = { connection: this.connection, streams: FEW_EVENTS };
    const queue: StoredQueue = new bullmq.Queue(this.queueName, options, this.driver.createBackend);
    queue.on('error', this.report);
    await queue.waitUntilReady();
    this.isPrepared = true;
    return queue;
  }
}
