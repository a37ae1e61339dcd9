import type { Backend } from '../../stores/store-driver.js';

/**
 * BullMQ keeps no time at which a job came back to the waiting ones, so a job that failed yesterday and is requeued
 * now would seem a day late. Only a gauge reads that time, so a failure to note it fails nothing.
 */
export function noteWhenJobsReturn(backend: Backend, noteDueNow: (ids: string[]) => Promise<unknown>): void {
  const requeue = backend.retryFinishedJob.bind(backend);
  const reclaimStalled = backend.moveStalledJobsToWait.bind(backend);

  backend.retryFinishedJob = async (job, state, options) => {
    await requeue(job, state, options);
    await noteDueNow([job.id!]).catch(() => {});
  };

  backend.moveStalledJobsToWait = async () => {
    const ids = await reclaimStalled();
    if (ids.length > 0) await noteDueNow(ids).catch(() => {});
    return ids;
  };
}
