export {
  type EmbeddedQueryable,
  EmbeddedStore,
  type EnqueueOptions,
  type JobAttempt,
  JobFailedEvent,
  type JobHandle,
  JobScheduler,
  type JobsOf,
  type JobState,
  type JobStatus,
  type JobTransaction,
} from '../nest/job-tokens.js';
export { JobStoreUnavailableError } from './job-store.js';
export { Job, type JobOptions } from './job.decorator.js';
