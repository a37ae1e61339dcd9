import { type Progress, SET_BACK_AFTER_MS } from './progress.js';

export interface StoredProgress {
  readonly progress: Progress;
  /** As it was read, to tell whether another replica has changed it since. */
  readonly text: string;
}

/** The newest tick whose job has succeeded, and when it did. */
export interface Success {
  readonly tick: number;
  readonly at: number;
}

type Topic = 'schedules' | 'successes';

/** Short texts that the replicas share. */
export interface ScheduleMetadata {
  read(topic: Topic): Promise<Map<string, string>>;
  /** Resolves with the text that the key has now: this one, or an earlier one. */
  add(topic: Topic, key: string, text: string): Promise<string>;
  /** False, and no change, if the key no longer has the text that was read. */
  replace(topic: Topic, key: string, read: string, text: string): Promise<boolean>;
}

/** What the replicas keep in the store about each schedule, as JSON. A key is the schedule's id, as JSON too. */
export class ScheduleRecords {
  constructor(private readonly metadata: ScheduleMetadata) {}

  readProgress(): Promise<Map<string, StoredProgress>> {
    return this.read('schedules', (text) => ({ progress: JSON.parse(text), text }));
  }

  readSuccesses(): Promise<Map<string, Success>> {
    return this.read('successes', JSON.parse);
  }

  /** Another replica may have begun first, and then its progress stands. */
  async begin(id: string, first: Progress): Promise<void> {
    await this.metadata.add('schedules', keyOf(id), JSON.stringify(first));
  }

  /** Undefined if another replica has replaced it since it was read. */
  async replace(id: string, read: StoredProgress, progress: Progress): Promise<StoredProgress | undefined> {
    const text = JSON.stringify(progress);
    const isReplaced = await this.metadata.replace('schedules', keyOf(id), read.text, text);
    return isReplaced ? { progress, text } : undefined;
  }

  async noteSuccess(id: string, success: Success): Promise<void> {
    const text = JSON.stringify(success);
    for (;;) {
      const knownText = await this.metadata.add('successes', keyOf(id), text);
      const known: Success = JSON.parse(knownText);
      if (knownText === text || (known.tick >= success.tick && !isFromTheFuture(known, success.at))) return;
      if (await this.metadata.replace('successes', keyOf(id), knownText, text)) return;
    }
  }

  private async read<T>(topic: Topic, parse: (text: string) => T): Promise<Map<string, T>> {
    const texts = await this.metadata.read(topic);
    return new Map([...texts].map(([key, text]) => [JSON.parse(key), parse(text)]));
  }
}

/** A clock was ahead when it was noted. It must not hide that today's ticks are late. */
export function isFromTheFuture({ tick }: Success, now: number): boolean {
  return tick - now >= SET_BACK_AFTER_MS;
}

function keyOf(id: string): string {
  return JSON.stringify(id);
}
