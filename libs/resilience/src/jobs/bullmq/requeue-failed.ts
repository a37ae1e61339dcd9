import { endedUncertain } from '../run/history.js';
import type { StoreConnection } from './store-connection.js';
import { readHistory, requeue, type StoredJob, type StoredQueue } from './stored-format.js';

const PAGE_SIZE = 100;

/** Requeues a lane's failed jobs, oldest first, and leaves the uncertain ones. */
export async function requeueFailed(store: StoreConnection, lane: string): Promise<{ requeued: number; left: number }> {
  const counts = { requeued: 0, left: 0 };

  async function requeueUnlessUncertain(queue: StoredQueue, job: StoredJob): Promise<void> {
    if (endedUncertain(await readHistory(queue, job.id!))) counts.left++;
    else if (await requeue(job)) counts.requeued++;
  }

  // Only as many as had failed by now, or jobs that fail again would keep it going.
  const total = await store.use((queue) => queue.getFailedCount(), lane);
  for (let seen = 0; seen < total; seen += PAGE_SIZE) {
    // Those that were left are still at the head of the list.
    const first = counts.left;
    const last = first + Math.min(total - seen, PAGE_SIZE) - 1;
    const page = await store.use((queue) => queue.getJobs('failed', first, last, true), lane);
    await Promise.all(page.map((job) => store.use((queue) => requeueUnlessUncertain(queue, job), lane)));
  }
  return counts;
}
