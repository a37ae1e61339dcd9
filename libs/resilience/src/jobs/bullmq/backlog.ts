import { createHash } from 'node:crypto';
import type { JobStatus } from '../api/job-scheduler.js';
import type { Backlog } from '../stores/store-driver.js';
import type { StoreConnection } from './store-connection.js';
import { LANE_MARK, STATES, unescapeName } from './stored-format.js';

/** Counting takes longer with every job, so past this many a reading is used again for a while. */
const FEW_JOBS = 5000;
const SHORTEST_REUSE_MS = 5000;
/** So that counting takes a twentieth of the time at most. */
const REUSE_PER_COUNTING = 20;
/** One count that a stall held up must not freeze the gauges for minutes. */
const LONGEST_REUSE_MS = 30_000;

const WORKER_GONE_AFTER_MS = 30_000;
const FORGET_WORKER_AFTER_MS = 86_400_000;
const QUEUE_ABANDONED_AFTER_MS = 300_000;

export interface LaneBacklog extends Pick<Backlog, 'uncertain' | 'earliestDueAt'> {
  readonly lane: string;
  readonly counts: Record<JobStatus['state'], number>;
  readonly isPaused: boolean;
  /** The waiting and delayed jobs of the types that no running worker has. */
  readonly unclaimable: { type: string; count: number }[];
}

export interface BacklogReading {
  readonly lanes: LaneBacklog[];
  /** The store's other queues that have jobs to run and no worker, as when a service is renamed. */
  readonly abandoned: { queue: string; count: number }[];
}

/** What a service's lanes hold, for the gauges and the dashboard. Callers at one time share one reading. */
export class BacklogReader {
  last: BacklogReading | undefined;
  private reusableUntil = 0;
  private reading: Promise<BacklogReading> | undefined;

  constructor(private readonly store: StoreConnection) {}

  get isLarge(): boolean {
    const counts = this.last?.lanes.flatMap((lane) => Object.values(lane.counts)) ?? [];
    return counts.reduce((sum, count) => sum + count, 0) > FEW_JOBS;
  }

  async read(): Promise<BacklogReading> {
    if (this.isLarge && performance.now() < this.reusableUntil) return this.last!;
    this.reading ??= this.count().finally(() => (this.reading = undefined));
    return this.reading;
  }

  /** The types that running workers have. */
  claimableTypes(): Promise<Set<string>> {
    return this.store.use(async ({ metadata }) => {
      const claimable = new Set<string>();
      for (const [key, text] of await metadata.read('workers')) {
        const { types, at } = JSON.parse(text);
        const ageMs = storeTime(this.store) - at;
        if (ageMs < WORKER_GONE_AFTER_MS) for (const type of types) claimable.add(type);
        if (ageMs > FORGET_WORKER_AFTER_MS) await metadata.remove('workers', key);
      }
      return claimable;
    });
  }

  private async count(): Promise<BacklogReading> {
    const startedAt = performance.now();
    const names = await this.store.lanes();
    const claimable = await this.claimableTypes();
    const lanes: LaneBacklog[] = [];
    // One at a time, so that the other connections stay free for jobs.
    for (const lane of names) lanes.push(await this.countLane(lane, claimable));
    this.last = { lanes, abandoned: await this.countAbandoned(names) };

    const tookMs = performance.now() - startedAt;
    const reuseMs = Math.max(SHORTEST_REUSE_MS, tookMs * REUSE_PER_COUNTING);
    this.reusableUntil = performance.now() + Math.min(reuseMs, LONGEST_REUSE_MS);
    return this.last;
  }

  private countLane(lane: string, claimable: Set<string>): Promise<LaneBacklog> {
    const queue = this.store.queueOf(lane);
    return this.store.use(async ({ search, metadata }) => {
      const { counts, pendingByType, ...backlog } = await search.readBacklog(queue);
      const byState = Object.entries(STATES).map(([stored, state]) => [state, counts[stored] ?? 0]);
      const pending = [...pendingByType].map(([type, count]) => ({ type, count }));
      const unclaimable = pending.filter(({ type }) => !claimable.has(type));
      const isPaused = (await metadata.read({ queue })).has('paused');
      return { ...backlog, lane, counts: Object.fromEntries(byState), unclaimable, isPaused };
    });
  }

  private async countAbandoned(ownLanes: string[]): Promise<BacklogReading['abandoned']> {
    const { store } = this;
    const own = ownLanes.map((lane) => store.queueOf(lane));
    const abandoned: BacklogReading['abandoned'] = [];
    for (const queue of await store.use(({ search }) => search.queuesWithoutWorker(QUEUE_ABANDONED_AFTER_MS))) {
      const count = own.includes(queue) ? 0 : await unfinishedIn(store, queue);
      if (count > 0) abandoned.push({ queue: unescapeName(queue.replace(LANE_MARK, '/')), count });
    }
    return abandoned;
  }
}

export async function unfinishedIn(store: StoreConnection, queue: string): Promise<number> {
  const { counts } = await store.use(({ search }) => search.readBacklog(queue));
  return (counts.waiting ?? 0) + (counts.delayed ?? 0) + (counts.active ?? 0);
}

/** Says that a worker for these jobs is running. The replicas of one release share one note. */
export async function sendHeartbeat(store: StoreConnection, jobs: readonly { type: string }[]): Promise<void> {
  const types = jobs.map(({ type }) => type);
  const key = createHash('sha256').update(JSON.stringify(types)).digest('hex');
  await store.use(({ metadata }) => metadata.set('workers', key, JSON.stringify({ types, at: storeTime(store) })));
}

function storeTime({ status }: StoreConnection): number {
  return Math.round(Date.now() - status.clockOffsetMs);
}
