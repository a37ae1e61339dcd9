import { type Linked, LinkedList } from '../linked-list.js';
import type { Clock, Timer } from './clock.js';

export interface Expiring<T> extends Linked<T> {
  readonly since: number;
}

/** Members that all get the same time expire in the order they came, so one timer serves them all. */
export class ExpiringQueue<T extends Expiring<T>> {
  private readonly members = new LinkedList<T>();
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly lifetime: number,
    private readonly onExpired: (member: T) => void,
  ) {}

  get first(): T | undefined {
    return this.members.first;
  }

  get size(): number {
    return this.members.size;
  }

  push(member: T): void {
    this.members.push(member);
    if (!this.timer) this.arm();
    else if (this.members.size === 1) this.timer.keepAlive(true);
  }

  remove(member: T): void {
    this.members.remove(member);
    // The next call is likely to need the timer again, and a new one costs more than the rest of a call.
    if (this.members.size === 0) this.timer?.keepAlive(false);
  }

  private arm(): void {
    const { first } = this.members;
    this.timer =
      first && this.lifetime < Infinity
        ? this.clock.setTimer(() => this.expire(), first.since + this.lifetime - this.clock.now())
        : undefined;
  }

  private expire(): void {
    const now = this.clock.now();
    for (let member = this.first; member && member.since + this.lifetime <= now; member = this.first) {
      this.members.remove(member);
      this.onExpired(member);
    }
    this.arm();
  }
}
