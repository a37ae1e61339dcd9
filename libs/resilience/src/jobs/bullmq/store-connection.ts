import { Logger } from '@nestjs/common';
import { Queue } from 'bullmq';
import { detached } from '../../core/engine/current-scope.js';
import { ConcurrencyLimitPolicy } from '../../core/index.js';
import { JobStoreUnavailableError } from '../base.scheduler.js';
import { describeError } from '../storable.js';
import { type Backend, PATIENCE_MS } from './backend.js';
import { escapeName, type StoredQueue } from './stored-format.js';

export const logger = new Logger('Jobs');
const UNAVAILABLE = 'The job store (resilience.jobs.url) is unavailable.';

/** One service's queue in a store that may be down, at start or later. */
export class StoreConnection {
  readonly queueName: string;
  private readonly turns = new ConcurrencyLimitPolicy({ name: 'job-store', limit: 10, maxQueue: 1_000_000 });
  private opening: Promise<StoredQueue> | undefined;
  private closed = false;
  private answeredAt = 0;
  private quietUntil = 0;

  constructor(
    name: string,
    readonly backend: Backend,
  ) {
    this.queueName = escapeName(name);
  }

  /** BullMQ remembers a failed first connection for good, so a queue is kept only once it is ready. */
  async queue(): Promise<StoredQueue> {
    if (this.closed) throw new Error('The app has shut down');
    return (this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    }));
  }

  /** Fails once the store has answered nobody for a while, so a burst may take its time but an outage may not. */
  async use<T>(work: (queue: StoredQueue) => Promise<T>): Promise<T> {
    const silence = new AbortController();
    const timer = setInterval(() => {
      if (performance.now() - this.answeredAt >= PATIENCE_MS / 2)
        silence.abort(new DOMException('No answer', 'TimeoutError'));
    }, PATIENCE_MS);
    try {
      const result = await detached(() =>
        this.turns.execute(() => this.queue().then(work), { signal: silence.signal }),
      );
      this.answeredAt = performance.now();
      return result;
    } catch (cause) {
      throw new JobStoreUnavailableError(`${UNAVAILABLE} ${describeError(cause)}`, { cause });
    } finally {
      clearInterval(timer);
    }
  }

  /** Takes no turn once the store has been reached: the caller may hold locks that those with a turn wait for. */
  async ready(): Promise<void> {
    if (this.answeredAt === 0) await this.use(async () => {});
  }

  /** An outage is an error on every try; the log gets a line each half minute. */
  readonly report = (error: unknown): void => {
    if (this.closed || performance.now() < this.quietUntil) return;
    this.quietUntil = performance.now() + 30_000;
    logger.error(error instanceof JobStoreUnavailableError ? error.message : `${UNAVAILABLE} ${describeError(error)}`);
  };

  async close(): Promise<void> {
    this.closed = true;
    await briefly(this.backend.close().catch(this.report));
  }

  private async open(): Promise<StoredQueue> {
    // BullMQ writes an event for each step of each job. Nothing here reads them.
    const options = { connection: await this.backend.connect('queue'), streams: { events: { maxLen: 1000 } } };
    const queue: StoredQueue = new Queue(this.queueName, options, this.backend.factory!);
    await queue.on('error', this.report).waitUntilReady();
    return queue;
  }
}

/** Waits for `work`, but a store that is down must not hold up a shutdown or a scrape. */
export function briefly(work: Promise<unknown> | undefined, limitMs = 2000): Promise<unknown> {
  let timer: NodeJS.Timeout;
  const limit = new Promise((resolve) => (timer = setTimeout(resolve, limitMs)));
  return Promise.race([work, limit]).finally(() => clearTimeout(timer));
}
