import { createHash } from 'node:crypto';
import type { JobStatus } from '../api/job-scheduler.js';
import { queueNameOf } from './lane-directory.js';
import type { StoreConnection } from './store-connection.js';
import { STATES, unescapeName } from './stored-format.js';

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

export interface LaneBacklog {
  readonly lane: string;
  readonly counts: Record<JobStatus['state'], number>;
  /** They count as failed too. */
  readonly uncertain: number;
  /** When the job that has waited longest fell due. It may lie ahead, and is `Infinity` if none waits. */
  readonly earliestDueAt: number;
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

  claimableTypes(): Promise<Set<string>> {
    return this.store.use(() => typesOfRunningWorkers(this.store));
  }

  private async count(): Promise<BacklogReading> {
    const { store } = this;
    const startedAt = performance.now();
    const names = await store.use(() => store.lanes.all());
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
    return this.store.use(async (queue) => {
      const { counts, pendingByType, ...backlog } = await this.store.driver.search.readBacklog(queue.name);
      const byState = Object.entries(STATES).map(([stored, state]) => [state, counts[stored] ?? 0]);
      const pending = [...pendingByType].map(([type, count]) => ({ type, count }));
      const unclaimable = pending.filter(({ type }) => !claimable.has(type));
      return { ...backlog, lane, counts: Object.fromEntries(byState), unclaimable, isPaused: await queue.isPaused() };
    }, lane);
  }

  private async countAbandoned(ownLanes: string[]): Promise<BacklogReading['abandoned']> {
    const { store } = this;
    const { search } = store.driver;
    const own = ownLanes.map((lane) => queueNameOf(store.queueName, lane));
    const abandoned: BacklogReading['abandoned'] = [];
    for (const name of await store.use(() => search.queuesWithoutWorker(QUEUE_ABANDONED_AFTER_MS))) {
      if (own.includes(name)) continue;
      const { counts } = await store.use(() => search.readBacklog(name));
      const count = (counts.waiting ?? 0) + (counts.delayed ?? 0) + (counts.active ?? 0);
      if (count > 0) abandoned.push({ queue: unescapeName(name.replace('~lane-', '/')), count });
    }
    return abandoned;
  }
}

interface Heartbeat {
  readonly types: string[];
  /** On the store's clock. */
  readonly at: number;
}

/** Says that a worker for these types is running. The replicas of one release share one note. */
export async function sendHeartbeat(store: StoreConnection, types: string[]): Promise<void> {
  const { metadata } = store.driver;
  const key = createHash('sha256').update(JSON.stringify(types)).digest('hex');
  const heartbeat: Heartbeat = { types, at: storeTime(store) };
  await metadata.set('workers', key, JSON.stringify(heartbeat));
}

async function typesOfRunningWorkers(store: StoreConnection): Promise<Set<string>> {
  const { metadata } = store.driver;
  const running = new Set<string>();
  for (const [key, text] of await metadata.read('workers')) {
    const { types, at }: Heartbeat = JSON.parse(text);
    const ageMs = storeTime(store) - at;
    if (ageMs < WORKER_GONE_AFTER_MS) for (const type of types) running.add(type);
    if (ageMs > FORGET_WORKER_AFTER_MS) await metadata.remove('workers', key);
  }
  return running;
}

function storeTime({ status }: StoreConnection): number {
  return Math.round(Date.now() - status.clock.offsetMs);
}
