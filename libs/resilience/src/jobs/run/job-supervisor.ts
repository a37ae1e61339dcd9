import type { Classifiers } from '../../core/failure/classifier.js';
import { CircuitStateChangedEvent, type Clock } from '../../core/index.js';
import type { Metrics } from '../../metrics/metrics.js';
import type { BoundedLog } from '../../events/bounded-log.js';
import type { ResilienceEvents } from '../../events/resilience-events.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import type { ClaimedJob, FailedEnd, WorkerControls } from '../job-store.js';
import { EarlyRetries } from './early-retries.js';
import { JobDispatcher } from './job-dispatcher.js';
import { JobLog } from './job-log.js';
import { JobRunner } from './job-runner.js';
import { RunningJobs } from './running-jobs.js';

const WATCH_EVERY_MS = 1000;

export interface SupervisorOptions {
  readonly catalog: JobCatalog;
  readonly worker: WorkerControls;
  readonly events: ResilienceEvents;
  readonly log: BoundedLog;
  readonly clock: Clock;
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
  readonly hungAfter: number;
  readonly origins: JobOrigins;
  /** Hears of a success before the store does. It must not throw. */
  readonly onSuccess?: (job: ClaimedJob) => Promise<void>;
}

/** Puts together what runs one app's jobs, and tells the app's log, events and metrics how they fare. */
export class JobSupervisor {
  readonly dispatcher: JobDispatcher;
  private readonly log: JobLog;
  private readonly running: RunningJobs;
  private readonly loggedAsHung = new WeakSet<ClaimedJob>();
  private readonly failuresByType = new Map<string, number>();
  private watching: NodeJS.Timeout | undefined;

  constructor(private readonly options: SupervisorOptions) {
    const { catalog, worker, events, clock, classifiers, giveUpAfter, origins, onSuccess } = options;
    this.log = new JobLog(options.log);
    this.running = new RunningJobs(clock);
    const { log, running } = this;
    const earlyRetries = new EarlyRetries(worker, clock);
    const runner = new JobRunner({ classifiers, giveUpAfter, log, origins, earlyRetries });
    this.dispatcher = new JobDispatcher({ catalog, runner, running, worker, log, clock, onSuccess });

    events.events$.subscribe((event) => {
      if (event instanceof CircuitStateChangedEvent && event.to === 'closed') earlyRetries.circuitClosed(event.name);
    });
  }

  /** The store has taken a job's failure. */
  jobFailed({ event, uncertain, inRunContext = (tell) => tell() }: FailedEnd): void {
    this.failuresByType.set(event.jobType, this.failuresOf(event.jobType) + 1);
    inRunContext(() => {
      this.log.failed(event, uncertain);
      this.options.events.publish(event);
    });
  }

  /** Looks out for hung jobs and for lazily loaded ones, and calls `startWorker` once the app has any job to run. */
  watch(startWorker: () => void): void {
    let hasStarted = false;
    const look = (): void => {
      this.logHungJobs();
      this.discoverLazyJobs();
      // A worker that knows no job would only take them from those that do.
      if (hasStarted || this.options.catalog.types.length === 0) return;
      hasStarted = true;
      startWorker();
    };
    this.watching = setInterval(look, WATCH_EVERY_MS).unref();
    look();
  }

  stopWatching(): void {
    clearInterval(this.watching);
  }

  publishMetrics(metrics: Metrics): void {
    const byType = (valueOf: (type: string) => number) => () =>
      this.options.catalog.types.map((type) => [{ name: type }, valueOf(type)] as const);

    const exhausted = byType((type) => this.failuresOf(type));
    metrics.counter(
      'resilience_jobs_exhausted_total',
      'Jobs that failed for good in this process.',
      ['name'],
      exhausted,
    );

    const hung = byType((type) => this.hungJobs().filter((job) => job.type === type).length);
    metrics.gauge('resilience_jobs_hung', 'Jobs that have run here for longer than worker.hung-after.', ['name'], hung);
  }

  private logHungJobs(): void {
    for (const job of this.hungJobs()) {
      if (!this.loggedAsHung.has(job)) this.log.hung(job, this.options.hungAfter);
      this.loggedAsHung.add(job);
    }
  }

  private discoverLazyJobs(): void {
    const mistakes = this.options.catalog.discoverInLazyModules();
    for (const mistake of mistakes) this.log.cannotRunLazyJob(mistake);
  }

  private failuresOf(type: string): number {
    return this.failuresByType.get(type) ?? 0;
  }

  private hungJobs(): ClaimedJob[] {
    return this.running.longerThan(this.options.hungAfter);
  }
}
