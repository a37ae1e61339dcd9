import { inspect } from 'node:util';
import { Logger } from '@nestjs/common';
import { detached } from '../core/engine/scope.js';
import type { Fields, LogLine } from '../core/engine/events.js';
import { type Clock, systemClock, type Timer } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';

const PERIOD = 10_000;
const LINES_IN_PERIOD = 20;

/** `summary` is set once a line has been left out. */
type Period = { endsAt: number; lines: number; summary?: Timer };

/** Keeps an outage from flooding the log: each source gets so many lines, and then one that counts the rest. */
export class BoundedLog {
  /** By source. Sources are the app's own names, so they are few. */
  private readonly periods = new Map<string, Period>();

  constructor(
    private readonly clock: Clock = systemClock,
    private readonly withFields = false,
  ) {}

  write(line: LogLine): void {
    const { source } = line;
    const now = this.clock.now();
    if (now >= (this.periods.get(source)?.endsAt ?? Infinity)) this.endPeriod(source);
    const period = this.periods.get(source) ?? { endsAt: now + PERIOD, lines: 0 };
    this.periods.set(source, period);

    period.lines++;
    if (period.lines <= LINES_IN_PERIOD) return this.print(line);
    period.summary ??= detached(() => this.clock.setTimer(() => this.endPeriod(source), period.endsAt - now));
    period.summary.keepAlive(false);
  }

  onApplicationShutdown(): void {
    for (const source of this.periods.keys()) this.endPeriod(source);
  }

  private endPeriod(source: string): void {
    const period = this.periods.get(source);
    this.periods.delete(source);
    if (!period?.summary) return;

    period.summary.cancel();
    const leftOut = period.lines - LINES_IN_PERIOD;
    const message = `Left out ${leftOut} more line(s) about ${source} within ${formatDuration(PERIOD)}`;
    this.print({ level: 'warn', source, message, fields: { leftOut } });
  }

  private print({ level, context = 'Resilience', message, fields }: LogLine): void {
    const logger = new Logger(context);
    logger[level](this.withFields ? new StructuredLine(message, fields) : message);
  }
}

/**
 * A log line with fields. Loggers agree on no second argument, but all take one object:
 * those that write JSON keep its fields, and those that write text get its message.
 */
class StructuredLine {
  constructor(
    /** Under the key that pino expects. */
    readonly msg: string,
    fields: Fields,
  ) {
    Object.assign(this, fields);
  }

  toString(): string {
    return this.msg;
  }

  [inspect.custom](): string {
    return this.msg;
  }
}
