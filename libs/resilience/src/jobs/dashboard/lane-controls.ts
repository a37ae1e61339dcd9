import type { StoreConnection } from '../bullmq/store-connection.js';
import { logAction } from '../logger.js';
import type { LaneView } from './views.js';

/** What an operator can set on a lane, for all instances at once. */
export class LaneControls {
  constructor(private readonly store: StoreConnection) {}

  all(): Promise<string[]> {
    return this.store.use(() => this.store.lanes.all());
  }

  read(lane: string): Promise<Pick<LaneView, 'pause' | 'limits'>> {
    return this.store.use(async (queue) => {
      const { paused, concurrency, max, duration } = await queue.getMeta();
      const limits: string[] = [];
      if (concurrency) limits.push(`${concurrency} at once`);
      if (max) limits.push(`${max} in ${duration} ms`);
      if (!paused) return { pause: undefined, limits };

      const note = (await this.store.driver.metadata.read('pauses')).get(lane);
      return { pause: JSON.parse(note ?? '{}'), limits };
    }, lane);
  }

  /** A lane that is paused already keeps the name of whoever paused it. */
  async pause(lane: string, by: string): Promise<void> {
    await this.store.use(async (queue) => {
      if (await queue.isPaused()) return;
      await this.store.driver.metadata.set('pauses', lane, JSON.stringify({ by, at: new Date() }));
      await queue.pause();
    }, lane);
    logAction(`pause of lane "${lane}"`, by);
  }

  async resume(lane: string, by: string): Promise<void> {
    await this.store.use(async (queue) => {
      await this.store.driver.metadata.remove('pauses', lane);
      await queue.resume();
    }, lane);
    logAction(`resume of lane "${lane}"`, by);
  }

  async clearLimits(lane: string, by: string): Promise<void> {
    await this.store.use(
      (queue) => Promise.all([queue.removeGlobalConcurrency(), queue.removeGlobalRateLimit()]),
      lane,
    );
    logAction(`clear-limits of lane "${lane}"`, by);
  }
}
