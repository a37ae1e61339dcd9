export { JobFailedEvent } from '../events/job-failed.event.js';
export { EmbeddedStore } from './api/embedded-store.js';
export { JobActionRefusedError, JobScheduler, JobStoreUnavailableError } from './api/job-scheduler.js';
export type {
  ActionOptions,
  EnqueueOptions,
  JobFilter,
  JobHandle,
  JobPage,
  JobsOf,
  JobTransaction,
  ListOptions,
  ResolveOptions,
} from './api/job-scheduler.js';
export type { JobAttempt, JobStatus, JobSummary, UnsettledEffect } from './api/job-status.js';
export { Job, type JobOptions } from './job.decorator.js';
export { Recurring, type RecurringOptions } from './recurring/recurring.decorator.js';
export { step, type StepOptions } from './run/step.js';
