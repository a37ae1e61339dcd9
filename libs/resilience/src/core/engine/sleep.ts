import { setImmediate } from 'node:timers';
import type { Clock, Timer } from '../time/clock.js';
import type { Call, Run } from './call.js';
import { captureContext, runAsCaller } from './scope.js';

export type Waking = 'on time' | 'aborted' | 'wound down';

/** The wait between two attempts. */
export class Sleep implements Run {
  private readonly callerContext = captureContext();
  private timer: Timer | undefined = undefined;
  private isOver = false;

  constructor(
    private readonly call: Call,
    private readonly clock: Clock,
    private readonly duration: number,
    private readonly onWaking: (waking: Waking) => void,
  ) {}

  start(): void {
    const { tracker } = this.call.site;
    if (this.isOver) return;
    if (tracker?.isWindingDown) return this.windDown();
    // Not on the clock, which in a test may stand still.
    if (this.call.skipsWaits) return void setImmediate(() => this.wake('on time'));
    this.timer = this.clock.setTimer(() => this.wake('on time'), tracker?.skipsSleeps ? 0 : this.duration);
  }

  abort(): void {
    this.wake('aborted');
  }

  windDown(): void {
    this.wake('wound down');
  }

  private wake(waking: Waking): void {
    if (this.isOver) return;
    this.isOver = true;
    this.timer?.cancel();
    this.call.forgetTime();
    runAsCaller(this.callerContext, this.call.origin, () => this.onWaking(waking));
  }
}
