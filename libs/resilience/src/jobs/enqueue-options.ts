import { types } from 'node:util';
import { readOptions } from '../core/options/read-options.js';
import { duration, type Rule } from '../core/options/rules.js';
import type { EnqueueOptions, JobTransaction } from './api/job-scheduler.js';

const LONGEST_ID = 256;

const jobId: Rule<string> = {
  expected: `a whole number, or text of 1 to ${LONGEST_ID} characters`,
  read(value) {
    if (Number.isSafeInteger(value)) return String(value);
    return typeof value === 'string' && value.length > 0 && value.length <= LONGEST_ID ? value : undefined;
  },
};

const date: Rule<number> = {
  expected: 'a valid Date',
  read: (value) => (types.isDate(value) && value.getTime() >= 0 ? value.getTime() : undefined),
};

interface EnqueueSettings {
  readonly id: string | undefined;
  /** Whole milliseconds from now. */
  readonly delay: number;
  readonly transaction: JobTransaction | undefined;
}

export function readEnqueueOptions(label: string, { transaction, ...others }: EnqueueOptions): EnqueueSettings {
  // Not by a rule, whose message would print the transaction: a driver's objects hold passwords.
  if (transaction !== undefined && typeof transaction?.query !== 'function') {
    throw new TypeError(`${label}: transaction must be an object with query(sql, params).`);
  }
  const { id, delay, at } = readOptions(label, { id: jobId, delay: duration, at: date }, others);
  if (delay !== undefined && at !== undefined) throw new TypeError(`${label}: give delay or at, not both.`);

  const waitMs = at === undefined ? (delay ?? 0) : Math.max(at - Date.now(), 0);
  return { id, delay: Math.ceil(waitMs), transaction };
}
