import { logger } from '../logger.js';

const TOLERANCE_MS = 2000;
/** A slower answer says too little about when the store read its clock. */
const SLOWEST_ANSWER_MS = 1000;

/** How far this instance's clock is from the store's. Leases are on the store's clock, but delays are on ours. */
export class StoreClock {
  /** Positive when ours is ahead. */
  offsetMs = 0;

  compare(askedAt: number, storeTime: number): void {
    const answerMs = Date.now() - askedAt;
    if (answerMs > SLOWEST_ANSWER_MS) return;

    const wasApart = this.isApart;
    this.offsetMs = askedAt + answerMs / 2 - storeTime;
    if (this.isApart && !wasApart) this.warn();
  }

  private get isApart(): boolean {
    return Math.abs(this.offsetMs) > TOLERANCE_MS;
  }

  private warn(): void {
    const seconds = Math.round(Math.abs(this.offsetMs) / 1000);
    const direction = this.offsetMs > 0 ? 'ahead of' : 'behind';
    logger.warn(
      `This instance's clock is ${seconds} s ${direction} the job store's. ` +
        'Delayed jobs and retries may start that much early or late. Set both by NTP.',
    );
  }
}
