import type { StoreConnection } from '../bullmq/store-connection.js';
import { logAction } from '../logger.js';
import type { LaneView } from './views.js';

/** What an operator can set on a lane, for all instances at once. */
export class LaneControls {
  constructor(private readonly store: StoreConnection) {}

  all(): Promise<string[]> {
    return this.store.lanes();
  }

  read(lane: string): Promise<Pick<LaneView, 'pause' | 'limits'>> {
    return this.store.use(async ({ metadata }) => {
      const settings = await metadata.read({ queue: this.store.queueOf(lane) });
      const { paused, concurrency, max, duration } = Object.fromEntries(settings);
      const limits: string[] = [];
      if (concurrency) limits.push(`${concurrency} at once`);
      if (max) limits.push(`${max} in ${duration} ms`);
      if (!paused) return { pause: undefined, limits };

      const note = (await metadata.read('pauses')).get(lane);
      return { pause: JSON.parse(note ?? '{}'), limits };
    });
  }

  /** A lane that is paused already keeps the name of whoever paused it. */
  async pause(lane: string, by: string): Promise<void> {
    const queue = this.store.queueOf(lane);
    await this.store.use(async ({ metadata, queues }) => {
      if ((await metadata.read({ queue })).has('paused')) return;
      await metadata.set('pauses', lane, JSON.stringify({ by, at: new Date() }));
      await queues.setPaused(queue, true);
    });
    logAction(`pause of lane "${lane}"`, by);
  }

  async resume(lane: string, by: string): Promise<void> {
    await this.store.use(async ({ metadata, queues }) => {
      await metadata.remove('pauses', lane);
      await queues.setPaused(this.store.queueOf(lane), false);
    });
    logAction(`resume of lane "${lane}"`, by);
  }

  async clearLimits(lane: string, by: string): Promise<void> {
    const queue = this.store.queueOf(lane);
    for (const key of ['concurrency', 'max', 'duration']) {
      await this.store.use(({ metadata }) => metadata.remove({ queue }, key));
    }
    logAction(`clear-limits of lane "${lane}"`, by);
  }
}
