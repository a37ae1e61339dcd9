import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { backoff } from '../core/retry/backoff.js';
import { systemClock } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';
import { cancelOnAbort } from './pool.js';
import { publicReason } from './public-reason.js';

export type Round = (signal: AbortSignal) => PromiseLike<unknown>;

const BACKOFF = { delay: 200, multiplier: 2, maxDelay: 5000, jitter: '20%' };

/** Runs one target's rounds until one succeeds. It keeps real time, since it waits on a real server. */
export class WarmupTask {
  warm = false;
  /** Why the last round failed. */
  failure: string | undefined;
  private readonly logger = new Logger('Warmup');
  private readonly stopping = new AbortController();

  constructor(
    readonly name: string,
    private readonly round: Round,
    private readonly timeout: number,
  ) {}

  /** Never rejects. */
  async run(onWarm: (seconds: number) => void): Promise<void> {
    const { signal } = this.stopping;
    const startedAt = systemClock.now();
    for (let retry = 0; !signal.aborted; retry++) {
      if (await this.tryRound()) {
        const elapsed = systemClock.now() - startedAt;
        this.logger.log(`"${this.name}" is warm after ${formatDuration(Math.round(elapsed))}.`);
        return onWarm(elapsed / 1000);
      }
      await sleep(backoff(BACKOFF, retry, Math.random()), undefined, { signal, ref: false }).catch(() => {});
    }
  }

  stop(): void {
    this.stopping.abort();
  }

  private async tryRound(): Promise<boolean> {
    const round = new AbortController();
    const expire = (): void => round.abort(new Error(`No answer within ${formatDuration(this.timeout)}`));
    const timer = systemClock.setTimer(expire, this.timeout);
    // A round that ignores its signal is left behind.
    const outcome = new Promise((resolve, reject) => {
      round.signal.addEventListener('abort', () => reject(round.signal.reason));
      Promise.resolve(this.round(round.signal)).then(resolve, reject);
    });
    try {
      await cancelOnAbort(outcome, this.stopping.signal, () => round.abort());
      this.warm = true;
      this.failure = undefined;
    } catch (error) {
      if (!this.stopping.signal.aborted) this.report(publicReason(error));
    }
    timer.cancel();
    return this.warm;
  }

  private report(failure: string): void {
    if (failure !== this.failure)
      this.logger.warn(`"${this.name}" is not warm, and will be tried again: ${failure}`);
    this.failure = failure;
  }
}
