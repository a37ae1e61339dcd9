import type { Backend } from '../../stores/store-driver.js';

/**
 * BullMQ keeps no time at which a job came back to the waiting ones, so a long job that is taken from a dead
 * worker would seem late. Only a gauge reads that time, so a failure to note it fails nothing.
 */
export function noteWhenJobsReturn(backend: Backend, noteDueNow: (ids: string[]) => Promise<unknown>): void {
  const reclaimStalled = backend.moveStalledJobsToWait.bind(backend);

  backend.moveStalledJobsToWait = async () => {
    const ids = await reclaimStalled();
    if (ids.length > 0) await noteDueNow(ids).catch(() => {});
    return ids;
  };
}
