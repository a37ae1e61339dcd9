import type { Fleet } from '../core/engine/shared-tokens.js';
import { systemClock } from '../core/time/clock.js';

export const HEARTBEAT_INTERVAL_MS = 1000;
/** A replica that is not heard for this long is taken to be spending its share without the store. */
const PRESENT_FOR_MS = 3 * HEARTBEAT_INTERVAL_MS;
/** A store may come back empty. This is long enough for every replica to have found it again. */
const REGROUPING_MS = 10 * HEARTBEAT_INTERVAL_MS;

/** What this replica has learned of the others from the store's heartbeats. */
export class Membership implements Fleet {
  present = 1;
  rank = 0;
  private clockOffset = 0;
  /** On the store's clock: the first heartbeat since the last outage. */
  private backAt = -Infinity;
  private isOut = false;
  private absentBefore = 0;

  constructor(
    private readonly ownId: string,
    /** Until the store has told. */
    public replicas: number,
  ) {}

  now(): number {
    return systemClock.now() + this.clockOffset;
  }

  noteOutage(): void {
    this.isOut = true;
  }

  update(heardAt: ReadonlyMap<string, number>): void {
    const now = heardAt.get(this.ownId)!;
    if (this.isOut) this.backAt = now;
    this.isOut = false;
    this.clockOffset = now - systemClock.now();

    const mayBeIncomplete = now - this.backAt < REGROUPING_MS && heardAt.size < this.replicas;
    if (!mayBeIncomplete) {
      this.replicas = heardAt.size;
      this.rank = [...heardAt.keys()].sort().indexOf(this.ownId);
    }

    // One that was last heard before the outage has not found the store again yet.
    const presentSince = Math.max(now - PRESENT_FOR_MS, this.backAt);
    const absent = this.replicas - [...heardAt.values()].filter((time) => time >= presentSince).length;
    // One that is back keeps its share for another heartbeat, in which it reports what it has spent.
    this.present = Math.max(this.replicas - Math.max(absent, this.absentBefore), 1);
    this.absentBefore = absent;
  }
}
