import { readOptions } from '../../core/options/read-options.js';
import { oneOf, positiveDuration, type Rule, text } from '../../core/options/rules.js';
import type { JobDefinition } from '../job-definition.js';
import { Timetable, type Timing } from './timetable.js';

const SHORTEST_EVERY_MS = 100;
const LONGEST_ID = 200;

const timeZone: Rule<string> = {
  expected: 'an IANA time zone, such as Europe/London',
  read: (value) => (typeof value === 'string' && isTimeZone(value) ? value : undefined),
};

const scheduleId: Rule<string> = {
  expected: `text of 1 to ${LONGEST_ID} characters`,
  read: (value) => (typeof value === 'string' && value !== '' && value.length <= LONGEST_ID ? value : undefined),
};

const RULES = {
  cron: text,
  every: positiveDuration,
  timeZone,
  id: scheduleId,
  missed: oneOf('run-once', 'skip', 'run-all'),
  overlap: oneOf('skip', 'allow'),
};

/** What `jobs.recurring.<id>` says. */
export interface ScheduleConfig extends Pick<Timing, 'cron' | 'every'> {
  readonly enabled?: boolean | undefined;
}

/** One `@Recurring`, with its options read. */
export class Schedule {
  readonly id: string;
  readonly missed: 'run-once' | 'skip' | 'run-all';
  readonly overlap: 'skip' | 'allow';
  readonly timetable: Timetable;

  constructor(
    readonly job: JobDefinition,
    written: unknown,
    configOf: (id: string) => ScheduleConfig | undefined,
  ) {
    const owner = `@Recurring on ${job.label}`;
    const options = readOptions(owner, RULES, written);
    this.id = options.id ?? job.type;
    this.missed = options.missed ?? 'run-once';
    this.overlap = options.overlap ?? 'skip';

    const config = configOf(this.id) ?? {};
    const isRetimed = (config.cron ?? config.every) !== undefined;
    const { cron, every } = isRetimed ? config : options;
    const source = isRetimed ? `resilience.jobs.recurring.${this.id}` : owner;
    const timetable = readTimetable(source, { cron, every, timeZone: options.timeZone ?? 'UTC' });
    this.timetable = config.enabled === false ? new Timetable({}) : timetable;
  }

  /** The same on every replica, so that a tick makes one job. */
  jobIdOf(tick: number): string {
    return `${this.id}@${new Date(tick).toISOString()}`;
  }

  /** Undefined for a job that is no tick of this schedule. */
  tickOf(jobId: string): number | undefined {
    const tick = Date.parse(jobId.slice(this.id.length + 1));
    return Number.isFinite(tick) && this.jobIdOf(tick) === jobId ? tick : undefined;
  }
}

function readTimetable(source: string, { cron, every, timeZone }: Timing): Timetable {
  if ((cron === undefined) === (every === undefined)) throw new TypeError(`${source}: give one of cron and every.`);
  if (every !== undefined) {
    if (every < SHORTEST_EVERY_MS) throw new TypeError(`${source}: every must be ${SHORTEST_EVERY_MS}ms or more.`);
    return new Timetable({ every: Math.round(every) });
  }

  try {
    const timetable = new Timetable({ cron, timeZone });
    refuseAmbiguousDays(cron!);
    if (timetable.after(Date.now()) === Infinity) throw new Error('it never comes');
    return timetable;
  } catch (cause) {
    const why = (cause as Error).message.replace(/^CronPattern: |\.$/g, '');
    throw new TypeError(`${source}: cannot use the cron expression ${JSON.stringify(cron)}: ${why}.`, { cause });
  }
}

/** Spring and Unix read these differently, and a wrong guess would run a job on the wrong days. */
function refuseAmbiguousDays(cron: string): void {
  const [dayOfMonth, , dayOfWeek] = cron.trim().split(/\s+/).slice(-3);
  // A name, such as @daily.
  if (dayOfMonth === undefined || dayOfWeek === undefined) return;

  if (/(^|[,+])[^,-]*\//.test(dayOfWeek)) {
    throw new Error("Spring's week begins on Monday and Unix's on Sunday. Name the days, as in MON,WED,FRI");
  }
  const isSet = (field: string): boolean => field !== '*' && field !== '?';
  if (isSet(dayOfMonth) && isSet(dayOfWeek) && !dayOfWeek.startsWith('+')) {
    throw new Error(
      'it sets both day fields, of which Spring needs both to match and Unix either. ' +
        `For both, write +${dayOfWeek}; for either, use two @Recurring`,
    );
  }
}

function isTimeZone(name: string): boolean {
  try {
    new Date().toLocaleString('en', { timeZone: name });
    return true;
  } catch {
    return false;
  }
}
