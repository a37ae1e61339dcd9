import { statSync } from 'node:fs';
import type { Clock, Timer } from '../core/time/clock.js';

const INTERVAL = 250;
/** A file that is being written may be valid halfway, so it is read only once it has been still for this long. */
const STILL_FOR = 1000;

/**
 * Calls back when files have changed, come or gone. It polls: Kubernetes swaps a link above the file,
 * editors replace it, and some volumes send no events at all.
 */
export class FileWatcher {
  /** Undefined at first, so that a change since the files were read is not missed. */
  private reported: string | undefined = undefined;
  private seen = { fingerprint: '', since: 0 };
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly paths: readonly string[],
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {}

  onApplicationBootstrap(): void {
    this.poll();
  }

  onModuleDestroy(): void {
    this.timer?.cancel();
  }

  private poll(): void {
    this.timer = this.clock.setTimer(() => this.poll(), INTERVAL);
    this.timer.keepAlive(false);

    const now = this.clock.now();
    const fingerprint = this.paths.map(fingerprintOf).join('\n');
    if (fingerprint !== this.seen.fingerprint) this.seen = { fingerprint, since: now };
    if (fingerprint === this.reported || now - this.seen.since < STILL_FOR) return;

    this.reported = fingerprint;
    this.onChange();
  }
}

function fingerprintOf(path: string): string {
  try {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    return stats ? [stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(' ') : 'absent';
  } catch {
    // The reload will say what is wrong with it.
    return 'unreadable';
  }
}
