export { EmbeddedStore, JobFailedEvent, JobScheduler } from '../nest/job-tokens.js';
export type { EnqueueOptions, JobAttempt, JobHandle, JobsOf, JobStatus, JobTransaction } from '../nest/job-tokens.js';
export { JobStoreUnavailableError } from './base.scheduler.js';
export { Job, type JobOptions } from './job.decorator.js';
