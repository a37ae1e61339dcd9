import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import type { ExecuteOptions, Work } from '../core/engine/call.js';
import type { Proceed } from '../core/engine/interceptor.js';
import type { ClaimedJob, RunEnd } from '../jobs/job-store.js';

const storage = new AsyncLocalStorage<WorkerProcess>();

/**
 * Stands for the process in which one run of a job takes place, so that a rehearsal can kill it. After the crash no
 * call of the job's begins or is answered: its code stops where it is, and no `catch` or `finally` of it runs.
 */
export class WorkerProcess {
  private readonly life = new AbortController();
  private readonly crashed = once(this.life.signal, 'abort');

  static current(): WorkerProcess | undefined {
    return storage.getStore();
  }

  get hasCrashed(): boolean {
    return this.life.signal.aborted;
  }

  run(run: () => Promise<RunEnd>): Promise<RunEnd> {
    const abandoned = this.crashed.then((): RunEnd => ({ action: 'abandon' }));
    return Promise.race([storage.run(this, run), abandoned]);
  }

  /** The job, with writes that no longer reach the store after the crash. */
  withWritesOf(job: ClaimedJob): ClaimedJob {
    return {
      ...job,
      appendIfLeased: (entries) => (this.hasCrashed ? forever() : job.appendIfLeased(entries)),
      appendIfPresent: (entries) => (this.hasCrashed ? forever() : job.appendIfPresent(entries)),
    };
  }

  crash(): Promise<never> {
    this.life.abort(new Error('The worker has crashed.'));
    return forever();
  }

  /** The crash aborts the call and ends its work, so that like a real one it leaves no permit taken and no timer set. */
  call<T>(work: Work<T>, options: ExecuteOptions, proceed: Proceed<T>): Promise<T> {
    const signal = AbortSignal.any([this.life.signal, options.signal ?? []].flat());
    const cutShort = (): Promise<never> => this.crashed.then(() => Promise.reject(this.life.signal.reason));
    const answer = proceed((context) => Promise.race([work(context), cutShort()]), { ...options, signal });
    return answer.finally(() => this.hasCrashed && forever());
  }
}

function forever(): Promise<never> {
  return new Promise(() => {});
}
