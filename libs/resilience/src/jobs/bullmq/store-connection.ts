import { publicReason } from '../../config/public-reason.js';
import { StoreSemaphore } from '../../stores/locks.js';
import { StoreSetupError } from '../../stores/misconfiguration.js';
import { storeKindOf } from '../../stores/store-url.js';
import { JobStoreUnavailableError } from '../api/job-scheduler.js';
import { embeddedDriver } from '../embedded/embedded.driver.js';
import type { PgliteStore } from '../embedded/pglite.store.js';
import { DEFAULT_LANE, type JobsSettings } from '../jobs-settings.js';
import { postgresDriver } from '../stores/postgres/postgres.driver.js';
import { redisDriver } from '../stores/redis.driver.js';
import type { DriverOptions, StoreDriver } from '../stores/store-driver.js';
import { StoreStatus } from '../stores/store-status.js';
import { escapeName, LANE_MARK } from './stored-format.js';

type StoreOptions = JobsSettings & Pick<DriverOptions, 'url' | 'connection'>;

/** One service's lanes in a store that may be down, at start or later. */
export class StoreConnection {
  readonly status = new StoreStatus(() => this.use((driver) => driver.probe()));
  readonly options: DriverOptions;
  readonly driver: StoreDriver;
  private readonly semaphore = new StoreSemaphore();
  private connecting: Promise<unknown> | undefined;
  private isConnected = false;
  private closed = false;

  readonly report = (error: unknown): void => {
    this.status.failed(this.unavailable(error));
  };

  private constructor(settings: StoreOptions, embedded: PgliteStore | undefined) {
    const leaseMs = Math.ceil(settings.worker.lease);
    this.options = { ...settings, queueName: escapeName(settings.queue), leaseMs, report: this.report };
    const serverDriver = storeKindOf(settings.url) === 'redis' ? redisDriver : postgresDriver;
    this.driver = embedded ? embeddedDriver(embedded, this.options) : serverDriver(this.options);
  }

  /** The embedded store is opened now, so that a bad folder fails the start. A server is reached when first needed. */
  static async create(settings: StoreOptions, embedded?: PgliteStore): Promise<StoreConnection> {
    const store = new StoreConnection(settings, embedded);
    if (embedded) await store.connect();
    return store;
  }

  /** Fails with a `JobStoreUnavailableError`, within seconds if the store is silent. */
  async use<T>(work: (driver: StoreDriver) => Promise<T>): Promise<T> {
    try {
      return await this.semaphore.run(() => this.connect().then(() => work(this.driver)));
    } catch (error) {
      throw this.unavailable(error);
    }
  }

  /** Resolves once the tables are there. It then takes no turn: the caller may hold locks that a turn waits for. */
  async ready(): Promise<void> {
    if (!this.isConnected) await this.use(async () => {});
  }

  /** Those that the service has ever had, the default lane first. */
  async lanes(): Promise<string[]> {
    const known = await this.use(({ metadata }) => metadata.read('lanes'));
    return [DEFAULT_LANE, ...[...new Set(known.values())].sort()];
  }

  queueOf(lane: string): string {
    const { queueName } = this.options;
    return lane === DEFAULT_LANE ? queueName : queueName + LANE_MARK + lane;
  }

  async close(): Promise<void> {
    this.closed = true;
    this.status.close();
    this.driver.close?.();
  }

  private async connect(): Promise<void> {
    if (this.closed) throw new Error('The app has shut down');
    if (this.isConnected) return;
    this.connecting ??= this.driver.connect().finally(() => (this.connecting = undefined));
    await this.connecting;
    this.isConnected = true;
  }

  private unavailable(error: unknown): JobStoreUnavailableError {
    if (error instanceof JobStoreUnavailableError) return error;
    const cause = this.driver.explain?.(error) ?? error;
    // This message is logged, and a driver's may quote a password or a job's data.
    const reason = cause instanceof StoreSetupError ? cause.message : publicReason(cause);
    return new JobStoreUnavailableError(`The job store (resilience.jobs.url) is unavailable. ${reason}`, { cause });
  }
}
