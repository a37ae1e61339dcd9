import { propertyOf } from '../../core/failure/causes.js';
import type { NewJob } from '../job-store.js';
import type { StoreConnection } from './store-connection.js';

const MOST_JOBS = 500;
const MOST_CHARACTERS = 2_000_000;
/** PostgreSQL's classes of errors that one job can cause: bad data, a constraint, a deadlock, a limit, a lock. */
const OF_ONE_JOB = /^(22|23|40|54|55)...$/;

interface Enqueue {
  readonly job: NewJob;
  readonly resolve: (isAdded: boolean) => void;
  readonly reject: (error: unknown) => void;
}

/** Stores the jobs that are enqueued together, as by `Promise.all`, in one round trip. No job waits for company. */
export class EnqueueBatcher {
  private readonly openByLane = new Map<string, { enqueues: Enqueue[]; characters: number }>();

  constructor(private readonly store: StoreConnection) {}

  /** False if the job must be added by itself: it came alone, its id may be taken, or its batch was refused. */
  add(job: NewJob): Promise<boolean> {
    return new Promise((resolve, reject) => {
      let batch = this.openByLane.get(job.lane);
      if (!batch || batch.enqueues.length >= MOST_JOBS || batch.characters >= MOST_CHARACTERS) {
        batch = { enqueues: [], characters: 0 };
        this.openByLane.set(job.lane, batch);
        this.sendSoon(batch.enqueues);
      }
      batch.enqueues.push({ job, resolve, reject });
      batch.characters += job.args.length;
    });
  }

  private sendSoon(enqueues: Enqueue[]): void {
    queueMicrotask(() => {
      this.openByLane.clear();
      if (enqueues.length === 1) enqueues[0]!.resolve(false);
      else void this.send(enqueues);
    });
  }

  private async send(enqueues: Enqueue[]): Promise<void> {
    const { store } = this;
    const jobs = enqueues.map(({ job }) => job);
    try {
      const added = await store.useToEnqueue(() => store.lanes.addMany(jobs).catch(noneIfOneIsAtFault));
      for (const { job, resolve } of enqueues) resolve(added.has(job));
    } catch (error) {
      for (const { reject } of enqueues) reject(error);
    }
  }
}

function noneIfOneIsAtFault(error: unknown): Set<NewJob> {
  if (OF_ONE_JOB.test(String(propertyOf(error, 'code')))) return new Set();
  throw error;
}
