import type { EventLoop } from './event-loop.js';

/** How long the loop must work without catching up. A burst or a pause is over by then. */
const PATIENCE_MS = 300;
/** An overload is over when nothing has been refused for this long. */
const CALM_MS = 1000;

/** Tells an overload from a burst or a pause. */
export class Overload {
  private endsAt = -Infinity;
  /** The loop's busy time at the last look, while requests are late. */
  private lastBusyTime: number | undefined;
  private behindMs = 0;
  private longestTurnMs = 0;

  constructor(
    private readonly loop: EventLoop,
    private readonly onBegin: () => void,
  ) {}

  get isOn(): boolean {
    return this.loop.now() < this.endsAt;
  }

  /** Requests are late in this turn. Only busy time counts towards an overload, and the longest turn does not. */
  noteBehind(): void {
    const busyTime = this.loop.busyTime();
    const turnMs = busyTime - (this.lastBusyTime ?? busyTime);
    this.lastBusyTime = busyTime;
    this.behindMs += turnMs;
    this.longestTurnMs = Math.max(this.longestTurnMs, turnMs);
    if (this.behindMs - this.longestTurnMs >= PATIENCE_MS) this.noteRefusal();
  }

  noteCaughtUp(): void {
    this.lastBusyTime = undefined;
    this.behindMs = 0;
    this.longestTurnMs = 0;
  }

  noteRefusal(): void {
    if (!this.isOn) this.onBegin();
    this.endsAt = this.loop.now() + CALM_MS;
  }
}
