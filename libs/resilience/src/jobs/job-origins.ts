import type { Tracer } from '../core/engine/tracer.js';
import type { JobContext } from '../nest/module-options.js';
import type { ClaimedJob, JobOrigin } from './job-store.js';
import { encode } from './storable.js';

/** Takes the enqueuer's trace and context to each run of a job. */
export class JobOrigins {
  constructor(
    private readonly tracer?: Tracer,
    private readonly jobContext?: JobContext,
  ) {
    if (jobContext && (typeof jobContext.capture !== 'function' || typeof jobContext.restore !== 'function')) {
      throw new TypeError('forRoot({ jobContext }) needs two functions: capture() and restore(value, run).');
    }
  }

  /** Gives `store` what to keep with the job. */
  capture<T>(job: Pick<ClaimedJob, 'id' | 'type'>, store: (origin: JobOrigin) => Promise<T>): Promise<T> {
    const { tracer } = this;
    const { json: context, problem } = encode(this.jobContext?.capture());
    if (problem) throw new TypeError(`${job.type}: what jobContext.capture returned ${problem}.`);
    if (!tracer) return store({ context });

    const storeWithTrace = (): Promise<T> => store({ context, trace: JSON.stringify(tracer.headers()) });
    const fields = { jobType: job.type, jobId: job.id };
    return tracer.inSpan(`enqueue ${job.type}`, storeWithTrace, { kind: 'producer', fields });
  }

  restore<T>(job: ClaimedJob, work: () => Promise<T>): Promise<T> {
    const { tracer, jobContext } = this;
    const { context } = job;
    const inContext = jobContext && context ? () => runThrough(jobContext, JSON.parse(context), work) : work;
    if (!tracer) return inContext();

    const fields = { jobType: job.type, jobId: job.id, attempt: job.attempt };
    const parent = JSON.parse(job.trace ?? '{}');
    return tracer.inSpan(`run ${job.type}`, inContext, { kind: 'consumer', fields, parent });
  }
}

/** The job ends as its method did, whether or not `restore` passes that on. */
async function runThrough<T>(jobContext: JobContext, value: unknown, work: () => Promise<T>): Promise<T> {
  let working: Promise<T> | undefined;
  function run(): Promise<T> {
    working ??= work();
    working.catch(() => {});
    return working;
  }

  try {
    await jobContext.restore(value, run);
  } catch (error) {
    if (!working) throw error;
  }
  if (!working) throw new TypeError('jobContext.restore returned without calling run.');
  return working;
}
