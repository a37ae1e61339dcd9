import type { Duration } from '../../core/index.js';

/** A transaction of the app's, such as a pg client after `BEGIN`. */
export interface JobTransaction {
  query(sql: string, params: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

export interface Actor {
  /** Who does this, for the log and the job's history. */
  by?: string | undefined;
}

export interface EnqueueOptions extends Actor {
  /** The same id is the same job: a second enqueue changes nothing. Default: a random UUID. */
  id?: string | number | undefined;
  /** Stores the job in place of the one with its `id`. Throws if that is running, or has a step or an effect. */
  replace?: boolean | undefined;
  /** Runs the job no sooner than this long from now. */
  delay?: Duration | undefined;
  /** Runs the job no sooner than this time. */
  at?: Date | undefined;
  /** Commits or rolls back the job with this transaction. Not on Redis. */
  transaction?: JobTransaction | undefined;
}

export interface ActionOptions extends Actor {
  /** The job's `run` as you saw it. The action is refused if the job has run since. */
  run?: number | undefined;
}

export interface ResolveOptions extends ActionOptions {
  step?: string;
  /** What the step, or else the job, would have returned. */
  result?: unknown;
}

/** A job must match all that is set. */
export interface JobFilter {
  state?: JobStatus['state'] | undefined;
  type?: string | undefined;
  lane?: string | undefined;
  /** Part of the id, the name or the arguments, in any case. `list` gives the job with just that id first. */
  text?: string | undefined;
  uncertain?: boolean | undefined;
  /** @internal One of the dashboard's groups of errors. */
  error?: string | undefined;
}

export interface ListOptions extends JobFilter {
  /** From 1 to 1,000. Default: 50. */
  limit?: number | undefined;
  /** From the page before. */
  cursor?: string | undefined;
}

export interface JobPage {
  readonly jobs: JobSummary[];
  /** For the next page. Undefined on the last. */
  readonly cursor: string | undefined;
}

export interface JobHandle<Result = unknown> {
  readonly id: string;
  /** The job once it has succeeded or failed, or as it stands when the time is up. Undefined if it is gone. */
  wait(duration: Duration): Promise<JobStatus<Result> | undefined>;
}

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;
type Enqueue<Method> = Method extends (...args: infer Args) => PromiseLike<infer Result>
  ? (...args: Args) => Promise<JobHandle<Result>>
  : never;

/** The async methods of `T`, which enqueue instead of running. */
export type JobsOf<T> = { [Key in keyof T as T[Key] extends AsyncMethod ? Key : never]: Enqueue<T[Key]> };

/** Enqueues `@Job` methods, and looks after the stored jobs. */
export abstract class JobScheduler {
  /** `await jobs.of(Reminders).send(id)` resolves once the job is stored. */
  abstract of<T>(provider: abstract new (...args: never[]) => T, options?: EnqueueOptions): JobsOf<T>;
  abstract get(id: string | number): Promise<JobStatus | undefined>;
  /** The jobs that match, the last enqueued first. */
  abstract list(options?: ListOptions): Promise<JobPage>;
  /**
   * Gives a failed job all its retries again. Of an uncertain one it says that what is in doubt did not happen.
   * False if there is no such failed job. Throws if it would repeat an effect that is done.
   */
  abstract requeue(id: string | number, options?: ActionOptions): Promise<boolean>;
  /** Requeues the failed jobs that match, but for the uncertain and the aborted ones, and tells how many. */
  abstract requeueFailed(filter?: JobFilter & Actor, options?: Actor): Promise<number>;
  /**
   * With `step`, says that this step of a failed job did happen: the job goes on once nothing else is in doubt.
   * Without, ends the job as succeeded. False if there is no such failed job.
   */
  abstract resolve(id: string | number, options: ResolveOptions): Promise<boolean>;
  /**
   * Removes a job that is waiting, delayed or failed. False if it is running, has succeeded or is not there.
   * Throws if it has an effect that is done or uncertain, since its id must stay taken.
   */
  abstract cancel(id: string | number, options?: ActionOptions): Promise<boolean>;
  /**
   * Aborts a running job's signal, on whichever instance runs it. False if it is not running.
   * The job ends when its method does: succeeded if that returns, and else failed, with no retry.
   */
  abstract abort(id: string | number, options?: Actor): Promise<boolean>;
}

/** The store could not be reached, or did not answer. An enqueue may still have happened: repeat it with its `id`. */
export class JobStoreUnavailableError extends Error {
  override readonly name = 'JobStoreUnavailableError';
}

/** The action could repeat or lose an effect, and nothing was changed. The message says what to do instead. */
export class JobActionRefusedError extends Error {
  override readonly name = 'JobActionRefusedError';
}

/** A run that did not succeed, or an action that names its actor. */
export interface JobAttempt {
  /** From 1, and from 1 again after a requeue. */
  readonly attempt: number;
  readonly at: Date;
  /**
   * `postponed` and `interrupted` (its worker died) spend no attempt. `failed` and `uncertain` ended the job;
   * `uncertain` says that it may have had an effect that must not happen twice.
   */
  readonly outcome: RunOutcome | ActionOutcome;
  /** Empty for an action. */
  readonly error: string;
  /** Who took the action. */
  readonly by?: string;
}

export type RunOutcome = 'retried' | 'failed' | 'postponed' | 'interrupted' | 'uncertain';
/** `promoted`: made to run before its time. */
export type ActionOutcome = 'requeued' | 'resolved' | 'aborted' | 'promoted' | 'replaced';

/** An effect that keeps its job from running again. */
export interface UnsettledEffect {
  /** The call, the request or the step. For all that an `idempotent: false` job does unseen, the job's type. */
  readonly name: string;
  /** The step around it, if there is one. */
  readonly step?: string;
  /** `done`: it did happen, but no step has its result. */
  readonly state: 'uncertain' | 'done';
}

export interface JobStatus<Result = unknown> {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  readonly args: unknown[];
  readonly state: 'waiting' | 'delayed' | 'running' | 'succeeded' | 'failed';
  /** The attempts that have ended since it was enqueued or last requeued. */
  readonly attempts: number;
  /** Oldest first. It survives a requeue. */
  readonly history: JobAttempt[];
  /** What the method returned, if that was JSON. */
  readonly result?: Result;
  /** Of a failed job: another run could repeat an effect, so a person must settle it with `resolve` or `requeue`. */
  readonly uncertain?: boolean;
  /** Of a failed job: what that person must ask about. */
  readonly unsettled?: UnsettledEffect[];
  /** Of a failed job: a number that grows whenever it runs. Pass it to `resolve` or `requeue`. */
  readonly run?: number;
}

/** A job in a list. `get` has its history and its result. */
export interface JobSummary extends Pick<
  JobStatus,
  'id' | 'type' | 'name' | 'args' | 'state' | 'attempts' | 'uncertain'
> {
  readonly lane: string;
  readonly enqueuedAt: Date;
  /** Of a failed job. */
  readonly error?: string | undefined;
  /** Of a failed job: someone stopped it. */
  readonly aborted?: boolean;
}

/** The embedded database, for the app's own tables. It is injected as undefined unless `jobs.url` is `embedded`. */
export abstract class EmbeddedStore {
  /** Runs one statement with `$1` parameters, or several without any. */
  abstract query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }>;
  /** Commits when `work` resolves and rolls back when it throws. `tx` serves as a job's `transaction`. */
  abstract transaction<T>(work: (tx: Pick<EmbeddedStore, 'query'>) => Promise<T>): Promise<T>;
}
