import { types } from 'node:util';
import { readOptions } from '../core/options/read-options.js';
import { duration, type Rule, text } from '../core/options/rules.js';
import type { EnqueueOptions, JobTransaction, RequeueOptions, ResolveOptions } from './api/job-scheduler.js';
import { encode } from './storable.js';

const LONGEST_ID = 256;
/** A tick's id is its schedule's and a time, so a stored id may be longer than one that the app chose. */
const LONGEST_STORED_ID = 1024;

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

/** Undefined for an id that no job can have. */
export function readId(id: string | number): string | undefined {
  const asText = String(id);
  return asText.length <= LONGEST_STORED_ID ? asText : undefined;
}

const run: Rule<number> = {
  expected: "the job's run, a whole number",
  read: (value) => (Number.isSafeInteger(value) ? (value as number) : undefined),
};

export function readRequeueOptions(options: RequeueOptions): RequeueOptions {
  return readOptions('JobScheduler.requeue', { run }, options);
}

/** Gives the result as JSON. */
export function readResolveOptions(options: ResolveOptions): ResolveOptions & { result: string | undefined } {
  const owner = 'JobScheduler.resolve';
  if (typeof options !== 'object' || options === null) throw new TypeError(`${owner} takes { step, result }.`);
  // A step that is undefined by mistake must not end the whole job.
  if ('step' in options && options.step === undefined) throw new TypeError(`${owner}: step is undefined.`);

  const { result, ...others } = options;
  const { json, problem } = result === undefined ? {} : encode(result);
  if (problem) throw new TypeError(`${owner}: the result ${problem}.`);
  return { ...readOptions(owner, { step: text, run }, others), result: json };
}
