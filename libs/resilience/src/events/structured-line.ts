import { inspect } from 'node:util';
import type { Fields } from '../core/engine/events.js';

/**
 * A log line with fields. Loggers agree on no second argument, but all take one object:
 * those that write JSON keep its fields, and those that write text get its message.
 */
export class StructuredLine {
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
