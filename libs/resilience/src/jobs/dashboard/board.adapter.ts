import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import type { Job, Queue } from 'bullmq';
import { requeue } from '../bullmq/bullmq.store.js';
import { isReadable, type Payload, readHistory, type StoredQueue } from '../bullmq/stored-format.js';

/** Shows our stored format to people, and makes the Retry buttons do what `requeue` does. */
export class BoardAdapter extends BullMQAdapter {
  override readonly allowCompletedRetries = false;

  constructor(
    private readonly jobs: StoredQueue,
    private readonly name: string,
  ) {
    super(jobs as Queue);
    this.setFormatter('data', (data: Payload) => (isReadable(data) ? { ...data, args: JSON.parse(data.args) } : data));
  }

  override getName(): string {
    return this.name;
  }

  override async getJob(id: string): Promise<Job | undefined> {
    const job = await super.getJob(id);
    return job && withRequeue(job);
  }

  override async getJobs(...range: Parameters<BullMQAdapter['getJobs']>): Promise<Job[]> {
    return (await super.getJobs(...range)).map(withRequeue);
  }

  override async getJobLogs(id: string): Promise<string[]> {
    const history = await readHistory(this.jobs, id);
    return history.map(
      ({ at, attempt, outcome, error }) => `${at.toISOString()} attempt ${attempt} ${outcome}: ${error}`,
    );
  }

  override getJobStatuses(): ReturnType<BullMQAdapter['getJobStatuses']> {
    return ['active', 'waiting', 'delayed', 'completed', 'failed'];
  }
}

/** bull-board's own retry would leave the attempts spent, and so grant one more. */
function withRequeue(job: Job): Job {
  const view: Job = Object.create(job);
  view.toJSON = () => job.toJSON();
  view.retry = async () => {
    await requeue(job);
  };
  return view;
}
