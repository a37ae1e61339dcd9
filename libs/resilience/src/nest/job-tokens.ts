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

export type JobState = 'waiting' | 'delayed' | 'running' | 'succeeded' | 'failed';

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
  readonly state: JobState;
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

/** The async methods of `T`, which enqueue instead of running. */
export type JobsOf<T> = {
  [Key in keyof T as T[Key] extends (...args: never[]) => PromiseLike<unknown> ? Key : never]: T[Key] extends (
    ...args: infer Args
  ) => infer Result
    ? (...args: Args) => Promise<JobHandle<Awaited<Result>>>
    : never;
};

/** Enqueues `@Job` methods, and looks after the stored jobs. */
export abstract class JobScheduler {
  /** `await jobs.of(Reminders).send(id)` resolves once the job is stored. */
  abstract of<T extends object>(provider: abstract new (...args: never[]) => T, options?: EnqueueOptions): JobsOf<T>;
  abstract get(id: string | number): Promise<JobStatus | undefined>;
  /** Gives a failed job all its retries again. False if there is no such failed job. */
  abstract requeue(id: string | number): Promise<boolean>;
  /** Requeues every failed job, and tells how many. */
  abstract requeueFailed(): Promise<number>;
  /** Removes a job that is waiting, delayed or failed. False if it is running, has succeeded or is not there. */
  abstract cancel(id: string | number): Promise<boolean>;
}

/** Runs SQL with `$1` parameters, or several statements without any. */
export interface EmbeddedQueryable {
  query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }>;
}

/** The embedded database, for the app's own tables. It is injected as undefined unless `jobs.url` is `embedded`. */
export abstract class EmbeddedStore implements EmbeddedQueryable {
  abstract query<Row = Record<string, unknown>>(sql: string, params?: unknown[]): Promise<{ rows: Row[] }>;
  /** Commits when `work` resolves and rolls back when it throws. `tx` serves as a job's `transaction`. */
  abstract transaction<T>(work: (tx: EmbeddedQueryable) => Promise<T>): Promise<T>;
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

/** @internal On a prototype: the options of its `@Job` methods, inherited ones too, by method. */
export const JOB_METHODS = 'resilience:jobs';

/** @internal */
export function jobMethodsOf(prototype: object | null | undefined): Map<string, object> | undefined {
  return prototype ? Reflect.getMetadata(JOB_METHODS, prototype) : undefined;
}

/** @internal The classes with `@Job` methods that each provider is, or stands for. */
export function findJobProviders(modules: ModulesContainer): { wrapper: InstanceWrapper; prototype: object }[] {
  const found = [];
  for (const { providers, controllers } of modules.values()) {
    for (const wrapper of [...providers.values(), ...controllers.values()]) {
      const { token, instance } = wrapper;
      const prototypes = new Set<object | undefined>([
        typeof token === 'function' ? token.prototype : undefined,
        instance ? Object.getPrototypeOf(instance) : undefined,
      ]);
      for (const prototype of prototypes) if (prototype && jobMethodsOf(prototype)) found.push({ wrapper, prototype });
    }
  }
  return found;
}
