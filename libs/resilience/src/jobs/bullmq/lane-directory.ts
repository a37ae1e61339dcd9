import type { NewJob } from '../base.scheduler.js';
import { DEFAULT_LANE } from '../lanes.js';
import type { Notes } from '../stores/store-driver.js';
import { escapeName, storedId } from './stored-format.js';

type Placement = Pick<NewJob, 'type' | 'lane'>;

/** A lane that a type of job has left. */
interface Move {
  readonly lane: string;
  readonly movedTo: string;
}

/** Each lane is a queue of its own to BullMQ. This knows which lanes a service has ever had, and which holds an id. */
export class LaneDirectory {
  constructor(
    private readonly notes: Notes,
    private readonly queueName: string,
  ) {}

  /** The default lane first. */
  async all(): Promise<string[]> {
    return lanesIn(await this.notes.read('lanes'));
  }

  /** Notes the lane that each type has now, and gives the other lanes that it has been in. */
  async register(jobs: readonly Placement[]): Promise<Move[]> {
    const known = await this.notes.read('lanes');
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

  /** Calls `add` with the job's own lane or, if its id is taken, with the lane where it is: BullMQ then adds nothing. */
  async place<T>(job: NewJob, add: (lane: string) => Promise<T>): Promise<T> {
    if (job.lane === DEFAULT_LANE && !job.mayExist) return add(job.lane);

    const known = await this.notes.read('lanes');
    await this.note(job, known);
    if (!job.mayExist || known.size === 0) return add(job.lane);

    // Of two replicas that add one id to two lanes at once, the second follows the first.
    const claimed = await this.notes.add('claims', storedId(job.id), job.lane);
    const holding = await this.laneHolding(job.id, await this.all());
    const added = await add(holding ?? claimed);
    await this.notes.remove('claims', storedId(job.id));
    return added;
  }

  private async note(job: Placement, known: Map<string, string>): Promise<void> {
    if (job.lane === DEFAULT_LANE || known.has(keyOf(job))) return;
    known.set(keyOf(job), await this.notes.add('lanes', keyOf(job), job.lane));
  }

  private async laneHolding(id: string, lanes: string[]): Promise<string | undefined> {
    const queueNames = lanes.map((lane) => queueNameOf(this.queueName, lane));
    const holding = await this.notes.queueHolding(storedId(id), queueNames);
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

function lanesIn(notes: Map<string, string>): string[] {
  return [DEFAULT_LANE, ...[...new Set(notes.values())].sort()];
}
