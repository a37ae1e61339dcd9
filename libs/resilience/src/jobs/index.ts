export { JobFailedEvent } from '../events/job-failed.event.js';
export { EmbeddedStore } from './api/embedded-store.js';
export { JobScheduler } from './api/job-scheduler.js';
export type { EnqueueOptions, JobHandle, JobsOf, JobTransaction } from './api/job-scheduler.js';
export type { JobAttempt, JobStatus } from './api/job-status.js';
export { JobStoreUnavailableError } from './base.scheduler.js';
export { Job, type JobOptions } from './job.decorator.js';
export { Recurring, type RecurringOptions } from './recurring/recurring.decorator.js';
export { step } from './run/steps.js';
