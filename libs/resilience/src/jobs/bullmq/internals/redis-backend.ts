import type { BackendFactory, WorkerOptions } from 'bullmq';
import { logger } from '../../logger.js';
import type { Backend } from '../../stores/store-driver.js';
import { bullmq } from '../bullmq.js';
import {
  keepSavingResults,
  noteWhenJobsReturn,
  repeatFailedRenewals,
  type StallTiming,
  stallTiming,
} from './backend-repairs.js';
import type { RedisKeys } from './redis-keys.js';

/** An old primary breaks each new wait at once. */
const LOG_EVERY_MS = 30_000;

/** BullMQ's backend for Redis, with our workarounds. */
export function redisBackendFactory(keysOf: (queueName: string) => RedisKeys): BackendFactory<Backend> {
  return (queueName, options, role) => {
    const keys = keysOf(queueName);
    const backend = bullmq.createRedisBackend(queueName, options, role);
    const timing = stallTiming(options as WorkerOptions);
    putOffChecksAfterAGap(backend, keys, timing);
    noteEndOfDelays(backend, keys);
    noteWhenJobsReturn(backend, (ids) => Promise.all(ids.map((id) => keys.noteDue(id, Date.now()))));
    // Redis forgets a lease when it runs out, and BullMQ then refuses the result though nobody else has the job.
    keepSavingResults(backend, (job, token) => keys.retakeLease(job, token, timing.graceMs));
    repeatFailedRenewals(backend);
    logReplacedWaits(backend);
    return backend;
  };
}

function putOffChecksAfterAGap(backend: Backend, keys: RedisKeys, timing: StallTiming): void {
  const checkStalls = backend.moveStalledJobsToWait.bind(backend);
  backend.moveStalledJobsToWait = async () => {
    // Sent together and in this order, so that an outage cannot hold up the check alone.
    const [, ids] = await Promise.all([keys.putOffChecksAfterAGap(timing), checkStalls()]);
    return ids;
  };
}

/** BullMQ forgets a delayed job's time once it is due, which is when the backlog's age needs it. */
function noteEndOfDelays(backend: Backend, keys: RedisKeys): void {
  const delay = backend.moveToDelayed.bind(backend);
  backend.moveToDelayed = (id, now, delayMs, token, options) => {
    keys.noteDue(id, now + delayMs).catch(() => {});
    return delay(id, now, delayMs, token, options);
  };
}

/** BullMQ replaces a connection on which a wait for jobs has failed or gone unanswered, and tells nobody. */
function logReplacedWaits(backend: Backend): void {
  const reconnect = backend.reconnectBlocking.bind(backend);
  let quietUntil = 0;
  backend.reconnectBlocking = async () => {
    await reconnect();
    if (performance.now() < quietUntil) return;
    quietUntil = performance.now() + LOG_EVERY_MS;
    logger.warn('The connection that waits for new jobs broke or gave no answer, and was replaced');
  };
}
