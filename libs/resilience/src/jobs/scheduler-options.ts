import { types } from 'node:util';
import { readOptions } from '../core/options/read-options.js';
import { duration, flag, oneOf, type Rule, text, wholeNumber } from '../core/options/rules.js';
import type {
  ActionOptions,
  Actor,
  EnqueueOptions,
  JobFilter,
  JobTransaction,
  ListOptions,
  ResolveOptions,
} from './api/job-scheduler.js';
import { fromCursor, type JobQuery } from './job-search.js';
import { encode } from './storable.js';

const LONGEST_ID = 256;
/** A tick's id is its schedule's and a time, so a stored id may be longer than one that the app chose. */
const LONGEST_STORED_ID = 1024;
const LONGEST_TEXT = 1024;
const DEFAULT_PAGE = 50;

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

const by: Rule<string> = {
  expected: `text of 1 to ${LONGEST_ID} characters`,
  read: (value) => (typeof value === 'string' && value.length <= LONGEST_ID ? text.read(value) : undefined),
};

interface EnqueueSettings extends Actor {
  readonly replace: boolean | undefined;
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
  const { delay, at, ...read } = readOptions(
    label,
    { id: jobId, delay: duration, at: date, replace: flag, by },
    others,
  );
  if (read.replace && read.id === undefined) throw new TypeError(`${label}: replace needs an id.`);
  if (delay !== undefined && at !== undefined) throw new TypeError(`${label}: give delay or at, not both.`);

  const waitMs = at === undefined ? (delay ?? 0) : Math.max(at - Date.now(), 0);
  return { id: read.id, replace: read.replace, by: read.by, delay: Math.ceil(waitMs), transaction };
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

export function readActionOptions(method: string, options: ActionOptions): ActionOptions {
  return readOptions(`JobScheduler.${method}`, { run, by }, options);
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
  return { ...readOptions(owner, { step: text, run, by }, others), result: json };
}

const searchText: Rule<string> = {
  expected: `text of up to ${LONGEST_TEXT} characters, with no NUL`,
  read: (value) =>
    typeof value === 'string' && value.length <= LONGEST_TEXT && !value.includes('\0') ? value : undefined,
};

const FILTER = {
  state: oneOf('waiting', 'delayed', 'running', 'succeeded', 'failed'),
  type: searchText,
  lane: searchText,
  text: searchText,
  uncertain: flag,
  error: searchText,
};

export function readListOptions(options: ListOptions): JobQuery {
  const cursor = { expected: 'the cursor of the page before', read: fromCursor };
  const rules = { ...FILTER, limit: wholeNumber(1, 1000), cursor };
  const { cursor: before, limit = DEFAULT_PAGE, ...filter } = readOptions('JobScheduler.list', rules, options);
  return { ...filter, before, limit };
}

export function readBulkOptions(options: JobFilter & Actor): JobFilter & Actor {
  return readOptions('JobScheduler.requeueFailed', { ...FILTER, by }, options);
}
