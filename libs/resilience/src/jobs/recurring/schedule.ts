import { readOptions } from '../../core/options/read-options.js';
import { oneOf, positiveDuration, type Rule, text } from '../../core/options/rules.js';
import { loadCroner } from '../../packages/own-require.cjs';
import { type JobDefinition, textUpTo } from '../job-definition.js';

const SHORTEST_EVERY_MS = 100;
const FIRST_LOOK_BACK_MS = 1000;

const timeZone: Rule<string> = {
  expected: 'an IANA time zone, such as Europe/London',
  read: (value) => (typeof value === 'string' && isTimeZone(value) ? value : undefined),
};

const RULES = {
  cron: text,
  every: positiveDuration,
  timeZone,
  id: textUpTo(200),
  missed: oneOf('run-once', 'skip', 'run-all'),
  overlap: oneOf('skip', 'allow'),
};

/** One `@Recurring`, with its options read. */
export class Schedule {
  readonly id: string;
  readonly missed: 'run-once' | 'skip' | 'run-all';
  readonly overlap: 'skip' | 'allow';
  readonly timetable: Timetable;

  constructor(
    readonly job: JobDefinition,
    written: unknown,
    configOf: (id: string) => (Timing & { enabled?: boolean | undefined }) | undefined,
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

/** When a schedule ticks, as plain data. With neither `cron` nor `every` it is turned off. */
export interface Timing {
  readonly cron?: string | undefined;
  readonly timeZone?: string | undefined;
  readonly every?: number | undefined;
}

/** The ticks of a timing. Times are in milliseconds since 1970. */
export class Timetable {
  /** The first tick later than a time. Infinity if there is none. */
  readonly after: (time: number) => number;

  /** Throws on a bad cron expression. */
  constructor(readonly timing: Timing) {
    const { cron, every, timeZone } = timing;
    if (cron !== undefined) this.after = cronTicks(cron, timeZone);
    else if (every !== undefined) this.after = (time) => (Math.floor(time / every) + 1) * every;
    else this.after = () => Infinity;
  }

  is({ cron, timeZone, every }: Timing): boolean {
    return this.timing.cron === cron && this.timing.timeZone === timeZone && this.timing.every === every;
  }

  /** The ticks later than `from`, up to and including `to`. */
  between(from: number, to: number): number[] {
    const ticks: number[] = [];
    for (let tick = this.after(from); tick <= to; tick = this.after(tick)) ticks.push(tick);
    return ticks;
  }

  /** The last few of those. It looks further and further back, so that a year of downtime is not walked through. */
  latestBetween(from: number, to: number, most: number): number[] {
    if (most === 0 || this.after(from) > to) return [];
    for (let lookBackMs = FIRST_LOOK_BACK_MS; ; lookBackMs *= 2) {
      const start = Math.max(to - lookBackMs, from);
      const ticks = this.between(start, to);
      if (ticks.length >= most || start === from) return ticks.slice(-most);
    }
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

function cronTicks(expression: string, timezone: string | undefined): (time: number) => number {
  // Croner takes text with a colon for a date, and would run it once.
  if (expression.includes(':')) throw new Error('it has a colon. Write 02:30 as "30 2 * * *"');

  // With this rule, "0 2,14 * * *" too runs once at each of its times when the clocks change.
  // Sloppy ranges are Spring's, such as 0/30.
  const { Cron } = loadCroner();
  const cron = new Cron(expression, {
    timezone,
    mode: '5-or-6-parts',
    fixedTimeRule: 'no-wildcard',
    sloppyRanges: true,
  });
  return (time) => cron.nextRun(new Date(time))?.getTime() ?? Infinity;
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
