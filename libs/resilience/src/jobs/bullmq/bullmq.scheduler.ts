import type { JobTransaction } from '../api/job-scheduler.js';
import type { JobStatus } from '../api/job-status.js';
import { BaseScheduler, CANCELLABLE, type NewJob } from '../base.scheduler.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import { attemptsIn } from '../run/history.js';
import { addInTransaction } from './add-in-transaction.js';
import { requeueFailed } from './requeue-failed.js';
import type { StoreConnection } from './store-connection.js';
import { FORMAT_VERSION, readHistory, requeue, STATES, storedId, toStored } from './stored-format.js';

/** The scheduler on a BullMQ queue. */
export class BullmqScheduler extends BaseScheduler {
  constructor(
    protected readonly catalog: JobCatalog,
    protected readonly origins: JobOrigins,
    protected readonly store: StoreConnection,
  ) {
    super();
  }

  get(id: string | number): Promise<JobStatus | undefined> {
    return this.store.useLaneOf(id, async (queue) => {
      // The state first: whatever led to it was written before it, and so is there to be read.
      const state = STATES[await queue.getJobState(storedId(id))];
      const job = await queue.getJob(storedId(id));
      if (!state || !job) return undefined;

      const status = { id: String(id), type: job.data.type, name: job.name, state, attempts: job.attemptsMade };
      if (job.data.version !== FORMAT_VERSION) return { ...status, args: [], history: [] };

      const result = job.returnvalue ? { result: JSON.parse(job.returnvalue) } : {};
      const history = attemptsIn(await readHistory(queue, job.id!));
      return { ...status, args: JSON.parse(job.data.args), history, ...result };
    });
  }

  requeue(id: string | number): Promise<boolean> {
    return this.store.useLaneOf(id, async (queue) => {
      const job = await queue.getJob(storedId(id));
      return job ? requeue(job) : false;
    });
  }

  async requeueFailed(): Promise<number> {
    let total = 0;
    for (const lane of await this.store.use(() => this.store.lanes.all())) {
      const { requeued } = await requeueFailed(this.store, lane);
      total += requeued;
    }
    return total;
  }

  cancel(id: string | number): Promise<boolean> {
    return this.store.useLaneOf(id, async (queue) => {
      const state = STATES[await queue.getJobState(storedId(id))];
      if (!CANCELLABLE.includes(state)) return false;
      const removed = await queue.remove(storedId(id));
      return removed === 1;
    });
  }

  protected isUnfinished(id: string): Promise<boolean> {
    return this.store.useLaneOf(id, async (queue) => {
      const state = STATES[await queue.getJobState(storedId(id))];
      return state === 'waiting' || state === 'delayed' || state === 'running';
    });
  }

  protected add(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    if (transaction) return addInTransaction(this.store, transaction, job);
    return this.store.useToEnqueue(() => this.store.lanes.place(job, (lane) => this.addToLane(job, lane)));
  }

  private async addToLane(job: NewJob, lane: string): Promise<string | undefined> {
    const queue = await this.store.queue(lane);
    await queue.add(job.name, ...toStored(job));
    if (!job.mayExist) return job.type;

    const stored = await queue.getJob(storedId(job.id));
    return stored?.data.type;
  }
}
