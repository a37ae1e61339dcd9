import { Logger } from '@nestjs/common';
import { Queue } from 'bullmq';
import { detached } from '../../core/call/context.js';
import { ConcurrencyLimitPolicy } from '../../core/index.js';
import { formatDuration } from '../../core/time/duration.js';
import { JobStoreUnavailableError } from '../job-store.js';
import { describeError } from '../stored-text.js';
import { type Backend, PATIENCE_MS } from './backend.js';
import { escapeName, type StoredQueue } from './stored-format.js';

/** BullMQ writes an event for each step of each job. Nothing here reads them. */
const EVENTS_KEPT = 1000;
const REPEAT_REPORT_MS = 30_000;

/** One service's queue in a store that may be down, at start or later. */
export class StoreConnection {
  readonly queueName: string;
  private readonly logger = new Logger('Jobs');
  private readonly turns = new ConcurrencyLimitPolicy({ name: 'job-store', limit: 10, maxQueue: 1_000_000 });
  private opening: Promise<StoredQueue> | undefined;
  private closed = false;
  private answeredAt = 0;
  private reportedAt = -Infinity;

  constructor(
    name: string,
    readonly backend: Backend,
  ) {
    this.queueName = escapeName(name);
  }

  /** BullMQ remembers a failed first connection for good, so a queue is kept only once it is ready. */
  queue(): Promise<StoredQueue> {
    if (this.closed) return Promise.reject(new Error('The app has shut down'));
    return (this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    }));
  }

  /** Fails once the store has answered nobody for a while, so a burst may take its time but an outage may not. */
  async use<T>(work: (queue: StoredQueue) => Promise<T>): Promise<T> {
    const silence = new AbortController();
    const listen = (): void => {
      const left = this.answeredAt + PATIENCE_MS - performance.now();
      if (left > 0) timer = setTimeout(listen, left);
      else silence.abort(new DOMException(`No answer within ${formatDuration(PATIENCE_MS)}`, 'TimeoutError'));
    };
    let timer = setTimeout(listen, PATIENCE_MS);
    try {
      const result = await detached(() =>
        this.turns.execute(async () => work(await this.queue()), { signal: silence.signal }),
      );
      this.answeredAt = performance.now();
      return result;
    } catch (cause) {
      throw new JobStoreUnavailableError(unavailable(cause), { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  /** Takes no turn once the store has been reached: the caller may hold locks that those with a turn wait for. */
  async ready(): Promise<void> {
    if (this.answeredAt === 0) await this.use(async () => {});
  }

  /** An outage is an error on every try; the log gets one line now and then. */
  readonly report = (error: unknown): void => {
    if (this.closed || performance.now() - this.reportedAt < REPEAT_REPORT_MS) return;
    this.reportedAt = performance.now();
    this.logger.error(error instanceof JobStoreUnavailableError ? error.message : unavailable(error));
  };

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    await this.backend.close();
  }

  private async open(): Promise<StoredQueue> {
    const options = { connection: await this.backend.connect(), streams: { events: { maxLen: EVENTS_KEPT } } };
    const queue: StoredQueue = new Queue(this.queueName, options, this.backend.factory!);
    await queue.on('error', this.report).waitUntilReady();
    return queue;
  }
}

function unavailable(cause: unknown): string {
  return `The job store (resilience.jobs.url) is unavailable. ${describeError(cause)}`;
}
