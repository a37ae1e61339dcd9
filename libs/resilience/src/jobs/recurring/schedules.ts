import { InstanceNames } from '../../config/instance-names.js';
import type { Lookup } from '../../config/placeholders.js';
import type { JobMethod } from '../api/job-methods.js';
import { fillIn, type JobDefinition } from '../job-definition.js';
import { RECURRING } from './recurring.decorator.js';
import { Schedule, type ScheduleConfig } from './schedule.js';

const SECTION = 'resilience.jobs.recurring';

/** An app's schedules, by id. */
export class Schedules {
  private readonly byId = new Map<string, Schedule>();
  private readonly methods: (JobMethod & { type: string })[] = [];
  private readonly names: InstanceNames;

  constructor(
    private readonly lookup: Lookup,
    private readonly config: Readonly<Record<string, ScheduleConfig>> = {},
  ) {
    this.names = new InstanceNames(SECTION, config);
  }

  get all(): Schedule[] {
    return [...this.byId.values()];
  }

  /** Entries of the config that are no schedule's. */
  get unusedConfig(): string[] {
    return this.names.unused().map((id) => `${SECTION}.${id}`);
  }

  addThoseOf(found: JobMethod, job: JobDefinition): void {
    const written: unknown[] = Reflect.getMetadata(RECURRING, found.prototype, found.method) ?? [];
    if (written.length === 0 || this.has(found, job.type)) return;

    const owner = `@Recurring on ${job.label}`;
    const schedules = written.map((options) => new Schedule(job, fillIn(owner, options, this.lookup), this.configOf));
    for (const schedule of schedules) this.add(schedule);
    this.methods.push({ ...found, type: job.type });
  }

  /** One object may stand for two classes, and its method must not tick for each. */
  private has({ provider, method }: JobMethod, type: string): boolean {
    const isSame = (known: JobMethod): boolean =>
      known.provider.instance === provider.instance && known.method === method;
    return this.methods.some((known) => known.type === type || isSame(known));
  }

  private add(schedule: Schedule): void {
    const other = this.byId.get(schedule.id);
    if (other) {
      const both = `on ${other.job.label} and ${schedule.job.label}`;
      throw new Error(`Two schedules have the id "${schedule.id}", ${both}. Give one its own with @Recurring({ id }).`);
    }
    this.byId.set(schedule.id, schedule);
  }

  private readonly configOf = (id: string): ScheduleConfig | undefined => {
    const name = this.names.use(id);
    return name === undefined ? undefined : this.config[name];
  };
}
