import { loadCroner } from '../../packages/own-require.cjs';

const FIRST_LOOK_BACK_MS = 1000;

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
    if (this.after(from) > to) return [];
    for (let lookBackMs = FIRST_LOOK_BACK_MS; ; lookBackMs *= 2) {
      const start = Math.max(to - lookBackMs, from);
      const ticks = this.between(start, to);
      if (ticks.length >= most || start === from) return ticks.slice(-most);
    }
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
