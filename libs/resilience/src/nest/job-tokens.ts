import type { ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Duration } from '../core/index.js';

// What the root module must know of jobs. It is kept out of jobs/, which loads only when it is turned on.

/** A transaction of the app's, such as a pg client after `BEGIN`. */
export interface JobTransaction {
  query(sql: string, params: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

export interface EnqueueOptions {
  /** The same id is the same job: a second enqueue changes nothing. Default: a random UUID. */
  id?: string | number | undefined;
  /** Runs the job no sooner than this long from now. */
  delay?: Duration | undefined;
  /** Runs the job no sooner than this time. */
  at?: Date | undefined;
  /** Commits or rolls back the job with this transaction. Not on Redis. */
  transaction?: JobTransaction | undefined;
}

/** A run that did not succeed. */
export interface JobAttempt {
  /** From 1, and from 1 again after a requeue. */
  readonly attempt: number;
  readonly at: Date;
  /** `postponed` and `interrupted` (its worker died) spend no attempt. `failed` ended the job. */
  readonly outcome: 'retried' | 'failed' | 'postponed' | 'interrupted';
  readonly error: string;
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
  /** Gives a failed job all its retries again. False if there is no such failed job. */
  abstract requeue(id: string | number): Promise<boolean>;
  /** Requeues every failed job, and tells how many. */
  abstract requeueFailed(): Promise<number>;
  /** Removes a job that is waiting, delayed or failed. False if it is running, has succeeded or is not there. */
  abstract cancel(id: string | number): Promise<boolean>;
}

/** The embedded database, for the app's own tables. It is injected as undefined unless `jobs.url` is `embedded`. */
export abstract class EmbeddedStore {
  /** Runs one statement with `$1` parameters, or several without any. */
  abstract query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }>;
  /** Commits when `work` resolves and rolls back when it throws. `tx` serves as a job's `transaction`. */
  abstract transaction<T>(work: (tx: Pick<EmbeddedStore, 'query'>) => Promise<T>): Promise<T>;
}

/** Published once when a job fails for good, in the process that ran its last attempt. */
export class JobFailedEvent {
  readonly type = 'job-failed';

  constructor(
    readonly id: string,
    /** The job's `type`: `Class.method` unless `@Job` sets it. */
    readonly jobType: string,
    readonly args: unknown[],
    /** What the last attempt threw. */
    readonly error: unknown,
    readonly attempts: number,
  ) {}
}

/** @internal On a prototype: a Map of the options of its `@Job` methods, inherited ones too. */
export const JOB_METHODS = 'resilience:jobs';

/** @internal The `@Job` methods of the class that each provider is, and of the one that it stands for. */
export function* findJobMethods(modules: ModulesContainer): Iterable<[InstanceWrapper, object, string]> {
  const groups = [...modules.values()].flatMap(({ providers, controllers }) => [providers, controllers]);
  for (const wrapper of groups.flatMap((group) => [...group.values()])) {
    const { token, instance } = wrapper;
    for (const prototype of [typeof token === 'function' && token.prototype, Object.getPrototypeOf(instance ?? {})]) {
      const methods = prototype ? Reflect.getMetadata(JOB_METHODS, prototype) : undefined;
      for (const method of methods?.keys() ?? []) yield [wrapper, prototype, method];
    }
  }
}
