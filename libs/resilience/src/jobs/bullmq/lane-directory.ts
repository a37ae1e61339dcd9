import type { NewJob } from '../job-store.js';
import { DEFAULT_LANE } from '../jobs-settings.js';
import type { StoreDriver } from '../stores/store-driver.js';
import { escapeName, storedId, toRow } from './stored-format.js';

type Placement = Pick<NewJob, 'type' | 'lane'>;

/** A lane that a type of job has left. */
interface Move {
  readonly lane: string;
  readonly movedTo: string;
}

/** Each lane is a queue of its own to BullMQ. This knows which lanes a service has ever had, and which holds an id. */
export class LaneDirectory {
  private readonly metadata: StoreDriver['metadata'];
  private readonly jobs: StoreDriver['jobs'];
  private hasLanes = false;

  constructor(
    { metadata, jobs }: Pick<StoreDriver, 'metadata' | 'jobs'>,
    private readonly queueName: string,
  ) {
    this.metadata = metadata;
    this.jobs = jobs;
  }

  /** The default lane first. */
  async all(): Promise<string[]> {
    return lanesIn(await this.metadata.read('lanes'));
  }

  /** Notes the lane that each type has now, and gives the other lanes that it has been in. */
  async register(jobs: readonly Placement[]): Promise<Move[]> {
    const known = await this.metadata.read('lanes');
    for (const job of jobs) await this.note(job, known);

    return jobs.flatMap(({ type, lane: movedTo }) => {
      const pastLanes = lanesIn(known).filter((lane) => lane !== movedTo && known.has(keyOf({ type, lane })));
      return pastLanes.map((lane) => ({ lane, movedTo }));
    });
  }

  /** The default lane, if no other holds the job. */
  async laneOf(id: string): Promise<string> {
    const lanes = await this.all();
    return (lanes.length > 1 && (await this.laneHolding(id, lanes))) || DEFAULT_LANE;
  }

  /** Adds the job unless any lane has its id. Resolves with the type of the job that had it already, if one did. */
  async add(job: NewJob): Promise<string | undefined> {
    const id = storedId(job.id);
    if (job.lane === DEFAULT_LANE && !(job.mayExist && this.hasLanes)) {
      const isAdded = await this.jobs.insertIfAbsent({ queue: this.queueName, id }, toRow(job), job.mayExist);
      if (isAdded) return undefined;
    }

    const known = await this.metadata.read('lanes');
    await this.note(job, known);
    this.hasLanes = known.size > 0;
    if (!job.mayExist || !this.hasLanes) return this.addToLane(job, job.lane);

    // Of two replicas that add one id to two lanes at once, the second follows the first.
    const claimed = await this.metadata.add('claims', id, job.lane);
    const holding = await this.laneHolding(job.id, await this.all());
    const type = await this.addToLane(job, holding ?? claimed);
    await this.metadata.remove('claims', id);
    return type;
  }

  /** Of jobs for one lane, adds those that one step can add, and gives them. */
  async addMany(jobs: NewJob[]): Promise<Set<NewJob>> {
    const { lane } = jobs[0]!;
    if (lane !== DEFAULT_LANE) await this.register([...new Map(jobs.map((job) => [job.type, job])).values()]);

    const byId = new Map<string, NewJob>();
    for (const job of jobs) {
      const id = storedId(job.id);
      const mayBeInAnotherLane = job.mayExist && (this.hasLanes || lane !== DEFAULT_LANE);
      if (!mayBeInAnotherLane && !byId.has(id)) byId.set(id, job);
    }
    const rows = new Map([...byId].map(([id, job]) => [id, toRow(job)]));
    const unlessLanes = [...byId.values()].some(({ mayExist }) => mayExist);
    const added = await this.jobs.insertManyIfAbsent(queueNameOf(this.queueName, lane), rows, unlessLanes);
    return new Set(added.map((id) => byId.get(id)!));
  }

  private async addToLane(job: NewJob, lane: string): Promise<string | undefined> {
    const key = { queue: queueNameOf(this.queueName, lane), id: storedId(job.id) };
    return (await this.jobs.insertIfAbsent(key, toRow(job), false)) ? undefined : this.jobs.readType(key);
  }

  private async note(job: Placement, known: Map<string, string>): Promise<void> {
    if (job.lane === DEFAULT_LANE || known.has(keyOf(job))) return;
    known.set(keyOf(job), await this.metadata.add('lanes', keyOf(job), job.lane));
  }

  private async laneHolding(id: string, lanes: string[]): Promise<string | undefined> {
    const queueNames = lanes.map((lane) => queueNameOf(this.queueName, lane));
    const holding = await this.metadata.queueHolding(storedId(id), queueNames);
    return holding === undefined ? undefined : lanes[queueNames.indexOf(holding)];
  }
}

/** No service's own queue can have such a name, since a `~` in that is escaped. */
export function queueNameOf(queueName: string, lane: string): string {
  return lane === DEFAULT_LANE ? queueName : `${queueName}~lane-${lane}`;
}

function keyOf({ type, lane }: Placement): string {
  return `${lane}/${escapeName(type)}`;
}

function lanesIn(metadata: Map<string, string>): string[] {
  return [DEFAULT_LANE, ...[...new Set(metadata.values())].sort()];
}
