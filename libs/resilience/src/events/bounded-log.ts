import { inspect } from 'node:util';
import { Logger } from '@nestjs/common';
import { detached } from '../core/engine/scope.js';
import type { Fields, LogLine } from '../core/engine/events.js';
import { type Clock, systemClock, type Timer } from '../core/time/clock.js';
import { formatDuration } from '../core/time/duration.js';

const PERIOD = 10_000;
const LINES_IN_PERIOD = 20;

interface Allowance {
  readonly endsAt: number;
  lines: number;
  /** Set once a line has been left out. */
  summary?: Timer;
}

/** Keeps an outage from flooding the log: each source gets so many lines, and then one that counts the rest. */
export class BoundedLog {
  /** By source. Sources are the app's own names, so they are few. */
  private readonly allowances = new Map<string, Allowance>();

  constructor(
    private readonly clock: Clock = systemClock,
    private readonly format = { withFields: false },
  ) {}

  write(line: LogLine): void {
    const allowance = this.allowanceOf(line.source);
    allowance.lines++;
    if (allowance.lines <= LINES_IN_PERIOD) this.print(line);
    else allowance.summary ??= this.summariseAt(allowance.endsAt, line.source);
  }

  onApplicationShutdown(): void {
    for (const source of this.allowances.keys()) this.endPeriod(source);
  }

  private allowanceOf(source: string): Allowance {
    const now = this.clock.now();
    const current = this.allowances.get(source);
    if (current && now < current.endsAt) return current;

    this.endPeriod(source);
    const fresh = { endsAt: now + PERIOD, lines: 0 };
    this.allowances.set(source, fresh);
    return fresh;
  }

  private summariseAt(time: number, source: string): Timer {
    const timer = detached(() => this.clock.setTimer(() => this.endPeriod(source), time - this.clock.now()));
    timer.keepAlive(false);
    return timer;
  }

  private endPeriod(source: string): void {
    const allowance = this.allowances.get(source);
    this.allowances.delete(source);
    if (!allowance?.summary) return;

    allowance.summary.cancel();
    const leftOut = allowance.lines - LINES_IN_PERIOD;
    const message = `Left out ${leftOut} more line(s) about ${source} within ${formatDuration(PERIOD)}`;
    this.print({ level: 'warn', source, message, fields: { leftOut } });
  }

  private print({ level, context = 'Resilience', message, fields }: LogLine): void {
    const logger = new Logger(context);
    logger[level](this.format.withFields ? new StructuredLine(message, fields) : message);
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
