export { JobFailedEvent } from '../events/resilience-events.js';
export { EmbeddedStore, JobActionRefusedError, JobScheduler, JobStoreUnavailableError } from './api/job-scheduler.js';
export type {
  ActionOptions,
  EnqueueOptions,
  JobAttempt,
  JobFilter,
  JobHandle,
  JobPage,
  JobsOf,
  JobStatus,
  JobSummary,
  JobTransaction,
  ListOptions,
  ResolveOptions,
  UnsettledEffect,
} from './api/job-scheduler.js';
export { Job, type JobOptions, Recurring, type RecurringOptions } from './job.decorator.js';
export { step, type StepOptions } from './run/step.js';
