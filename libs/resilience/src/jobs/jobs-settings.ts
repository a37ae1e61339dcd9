import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import type { Rule } from '../core/options/rules.js';

/** The `jobs` section, with the queue's name filled in. */
export type JobsSettings = NonNullable<LoadedConfig['settings']['jobs']> & { queue: string };

export const DEFAULT_LANE = 'default';

export const laneName: Rule<string> = {
  expected: 'up to 64 letters, digits, dots, dashes and underscores',
  read: (value) => (typeof value === 'string' && /^[\w.-]{1,64}$/.test(value) ? value : undefined),
};

/** In metrics and on the dashboard. The default lane goes by the queue's name alone. */
export function shownName(queue: string, lane: string): string {
  return lane === DEFAULT_LANE ? queue : `${queue}/${lane}`;
}

/** What the config says of each lane. */
export class LaneSettings {
  private readonly names: InstanceNames;

  constructor(private readonly settings: Pick<JobsSettings, 'queues' | 'worker'>) {
    this.names = new InstanceNames('resilience.jobs.queues', settings.queues);
  }

  /** A lane that a job has left, and that the config no longer has, is drained at the pace of the job's new lane. */
  concurrencyOf(lane: string, movedTo = lane): number {
    return this.configured(lane) ?? this.configured(movedTo) ?? this.settings.worker.concurrency;
  }

  /** The config's lanes that are none of these. */
  otherThan(lanes: readonly string[]): string[] {
    for (const lane of lanes) this.names.use(lane);
    return this.names.unused();
  }

  private configured(lane: string): number | undefined {
    const name = this.names.find(lane);
    return name === undefined ? undefined : this.settings.queues[name]!.concurrency;
  }
}
