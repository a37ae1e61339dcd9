// The two ways in for injected faults. While neither is in use, each costs a call one look at a field.
import type { ExecuteOptions, Work } from './call.js';

export interface Named {
  readonly name: string;
}

export interface FaultSource {
  injectorFor(method: string, policies: readonly Named[]): FaultInjector;
}

/** Chaos, as one pipeline sees it. */
export interface FaultInjector {
  /** The config's entry that applies to the pipeline now, if any. */
  readonly instance: string | undefined;
  wrap(work: Work<unknown>, options: ExecuteOptions | undefined): Work<unknown>;
}

/** Makes a call, with the work and the options that it is given. */
export type Proceed<T> = (work: Work<T>, options: ExecuteOptions | undefined) => Promise<T>;

export interface Interceptor {
  intercept<T>(name: string, work: Work<T>, options: ExecuteOptions | undefined, proceed: Proceed<T>): Promise<T>;
}

/** Sees every call in the process, with an app or without. Only a test's `rehearse` sets it. */
export const rehearsal: { interceptor: Interceptor | undefined } = { interceptor: undefined };

type Task<T> = () => Promise<T>;

/** Lets a rehearsal see work that has no pipeline, such as a job's step or an HTTP request. */
export function intercepted<T>(name: string, task: Task<T>, proceed = (given: Task<T>) => given()): Promise<T> {
  if (!rehearsal.interceptor) return proceed(task);
  // What wraps the task only passes the context on, and the task takes none.
  return rehearsal.interceptor.intercept(name, task, undefined, (work) => proceed(work as Task<T>));
}
