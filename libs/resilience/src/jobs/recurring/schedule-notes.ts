import type { Notes, Topic } from '../stores/store-driver.js';
import type { Progress } from './progress.js';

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

/** Runs work on the store's notes, and fails within seconds if the store is down. */
export type UseNotes = <T>(work: (notes: Notes) => Promise<T>) => Promise<T>;

/** What the replicas keep in the store about each schedule, as JSON. A key is the schedule's id, as JSON too. */
export class ScheduleNotes {
  constructor(private readonly use: UseNotes) {}

  readProgress(): Promise<Map<string, StoredProgress>> {
    return this.read('schedules', parseProgress);
  }

  readSuccesses(): Promise<Map<string, Success>> {
    return this.read('successes', JSON.parse);
  }

  /** Another replica may have begun first, and then its progress stands. */
  async begin(id: string, first: Progress): Promise<StoredProgress> {
    return parseProgress(await this.use((notes) => notes.add('schedules', keyOf(id), JSON.stringify(first))));
  }

  /** Undefined if another replica has replaced it since it was read. */
  async replace(id: string, read: StoredProgress, progress: Progress): Promise<StoredProgress | undefined> {
    const text = JSON.stringify(progress);
    const isReplaced = await this.use((notes) => notes.replace('schedules', keyOf(id), read.text, text));
    return isReplaced ? { progress, text } : undefined;
  }

  noteSuccess(id: string, tick: number): Promise<void> {
    const text = JSON.stringify({ tick, at: Date.now() } satisfies Success);
    return this.use(async (notes) => {
      for (;;) {
        const known = await notes.add('successes', keyOf(id), text);
        const isNewest = JSON.parse(known).tick >= tick;
        if (isNewest || (await notes.replace('successes', keyOf(id), known, text))) return;
      }
    });
  }

  private async read<T>(topic: Topic, parse: (text: string) => T): Promise<Map<string, T>> {
    const notes = await this.use((all) => all.read(topic));
    return new Map([...notes].map(([key, text]) => [JSON.parse(key), parse(text)]));
  }
}

function keyOf(id: string): string {
  return JSON.stringify(id);
}

function parseProgress(text: string): StoredProgress {
  return { progress: JSON.parse(text), text };
}
