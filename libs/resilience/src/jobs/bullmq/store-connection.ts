import { publicReason } from '../../config/public-reason.js';
import { StoreSetupError } from '../../stores/misconfiguration.js';
import { JobStoreUnavailableError } from '../api/job-scheduler.js';
import { type PgliteStore, WouldDeadlockError } from '../embedded/pglite.store.js';
import { DEFAULT_LANE } from '../jobs-settings.js';
import { openDriver } from '../stores/open-driver.js';
import type { DriverOptions, StoreDriver } from '../stores/store-driver.js';
import { StoreStatus } from '../stores/store-status.js';
import { StoreSemaphore } from '../../stores/locks.js';
import { waitAtMost } from '../../stores/timeouts.js';
import { bullmq } from './bullmq.js';
import { LaneDirectory, queueNameOf } from './lane-directory.js';
import { escapeName, type StoredQueue } from './stored-format.js';

const UNAVAILABLE = 'The job store (resilience.jobs.url) is unavailable.';

/** BullMQ writes an event for each step of each job. Nothing here reads them. */
const FEW_EVENTS = { events: { maxLen: 1000 } };

export type StoreOptions = Omit<DriverOptions, 'queueName'> & { readonly queue: string };

/** One service's lanes in a store that may be down, at start or later. */
export class StoreConnection {
  readonly status = new StoreStatus(() => this.probe());
  readonly lanes: LaneDirectory;
  private readonly semaphore = new StoreSemaphore();
  private readonly queues = new Map<string, Promise<StoredQueue>>();
  private isPrepared = false;
  private closed = false;

  private constructor(
    readonly queueName: string,
    readonly driver: StoreDriver,
  ) {
    this.lanes = new LaneDirectory(driver, queueName);
  }

  static async create({ queue, ...options }: StoreOptions, embedded?: PgliteStore): Promise<StoreConnection> {
    const queueName = escapeName(queue);
    const driver = await openDriver({ ...options, queueName }, embedded);
    const store = new StoreConnection(queueName, driver);
    // The embedded store has one connection, which a transaction of the app's would hold while the queue tried to open.
    if (embedded) await store.ready();
    return store;
  }

  /** BullMQ remembers a failed first connection for good, so a queue is kept only once it is ready. */
  async queue(lane = DEFAULT_LANE): Promise<StoredQueue> {
    if (this.closed) throw new Error('The app has shut down');
    const known = this.queues.get(lane);
    if (known) return known;

    const opening = this.open(lane);
    this.queues.set(lane, opening);
    opening.catch(() => this.queues.delete(lane));
    return opening;
  }

  /** Fails with a `JobStoreUnavailableError`, within seconds if the store is silent. */
  async use<T>(work: (queue: StoredQueue) => Promise<T>, lane?: string): Promise<T> {
    try {
      return await this.semaphore.run(async () => work(await this.queue(lane)));
    } catch (error) {
      throw this.unavailable(error);
    }
  }

  /** As `use`, for storing a job, which is the truest test of the store. */
  async useToEnqueue<T>(work: () => Promise<T>): Promise<T> {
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
    // This message is logged, and a driver's may quote a password or a job's data.
    const reason = cause instanceof StoreSetupError ? cause.message : publicReason(cause);
    return new JobStoreUnavailableError(`${UNAVAILABLE} ${reason}`, { cause });
  }

  private async open(lane: string): Promise<StoredQueue> {
    await (lane === DEFAULT_LANE ? this.driver.connect() : this.queue());
    const queueName = queueNameOf(this.queueName, lane);
    const options = { connection: this.driver.connectionFor(queueName), streams: FEW_EVENTS };
    const queue: StoredQueue = new bullmq.Queue(queueName, options, this.driver.createBackend);
    queue.on('error', this.report);
    await queue.waitUntilReady();
    this.isPrepared = true;
    return queue;
  }
}
