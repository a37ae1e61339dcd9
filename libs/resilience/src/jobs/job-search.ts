// What a filter means and how jobs are ordered, for every store. A store only narrows down what is looked at.
import type { JobFilter, JobSummary, ListOptions } from './api/job-scheduler.js';

const LONGEST_ERROR_KIND = 200;
/** An id, an amount or a port, but not an HTTP status. */
const VARYING_PART = /[\w.-]*\d[\w.-]*/g;

/** Where a job stands among the others. `order` tells apart the jobs of one millisecond. */
export interface Position {
  readonly enqueuedAt: number;
  readonly order: number;
  readonly id: string;
}

export const BEFORE_ALL: Position = { enqueuedAt: Number.MAX_SAFE_INTEGER, order: 0, id: '' };

export interface ListedJob extends Position, Pick<JobSummary, 'type' | 'name' | 'lane' | 'state' | 'attempts'> {
  /** A JSON array. */
  readonly args: string;
  /** Of a failed job. */
  readonly error: string | undefined;
  readonly uncertain: boolean;
}

export interface JobQuery extends JobFilter {
  readonly before?: Position | undefined;
  readonly limit: number;
  /** A store that has too many jobs to look at them all in a moment gives none. */
  readonly atOnce?: boolean;
}

/** The newest jobs that match, among those that it has been shown. */
export class SearchResult {
  jobs: ListedJob[] = [];

  constructor(private readonly query: JobQuery) {}

  /** No job that was enqueued before this can be among them any more. */
  get oldestWanted(): number {
    return this.jobs[this.query.limit - 1]?.enqueuedAt ?? 0;
  }

  /** A job may be shown twice, if its state changes meanwhile. */
  add(candidates: ListedJob[]): void {
    const found = candidates.filter((job) => matches(job, this.query));
    if (found.length === 0) return;
    const byId = new Map([...this.jobs, ...found].map((job) => [job.id, job]));
    this.jobs = [...byId.values()].sort(newestFirst).slice(0, this.query.limit);
  }
}

export function matches(job: ListedJob, query: JobQuery): boolean {
  const { state, type, lane, uncertain, text, error, before } = query;
  const is = <T>(wanted: T | undefined, actual: T): boolean => wanted === undefined || wanted === actual;
  return (
    is(state, job.state) &&
    is(type, job.type) &&
    is(lane, job.lane) &&
    is(uncertain, job.uncertain) &&
    (!before || newestFirst(before, job) < 0) &&
    (!text || hasText(job, text.toLowerCase())) &&
    (!error || errorKind(job.error ?? '') === error)
  );
}

function hasText({ id, name, args }: ListedJob, text: string): boolean {
  const asInJson = JSON.stringify(text).slice(1, -1);
  return [id, name, args].some((field) => field.toLowerCase().includes(text)) || args.toLowerCase().includes(asInJson);
}

function newestFirst(one: Position, other: Position): number {
  const byId = Number(other.id > one.id) - Number(other.id < one.id);
  return other.enqueuedAt - one.enqueuedAt || other.order - one.order || byId;
}

/** The longest part of a text that no store escapes, and that each can compare without case. */
export function plainPartOf(text = ''): string {
  const parts = text.match(/[\w.-]+/g) ?? [];
  return parts.sort((one, other) => other.length - one.length)[0]?.toLowerCase() ?? '';
}

/** An error without what differs from job to job. */
export function errorKind(error: string): string {
  const head = error.slice(0, LONGEST_ERROR_KIND).replace(/[\ud800-\udbff]$/, '');
  return head.replaceAll(VARYING_PART, (part) => (/^[45]\d\d\.?$/.test(part) ? part : '#')).replaceAll(/\s+/g, ' ');
}

export function summaryOf(job: ListedJob): JobSummary {
  const { id, type, name, lane, state, attempts, error, uncertain } = job;
  const aborted = !uncertain && error?.startsWith('JobAbortedError:') === true;
  const summary = { id, type, name, lane, state, attempts, enqueuedAt: new Date(job.enqueuedAt) };
  return { ...summary, args: JSON.parse(job.args), ...(state === 'failed' && { error, uncertain, aborted }) };
}

export function toCursor({ enqueuedAt, order, id }: Position): ListOptions['cursor'] {
  return Buffer.from(JSON.stringify([enqueuedAt, order, id])).toString('base64url');
}

/** Undefined for what is no cursor. */
export function fromCursor(cursor: unknown): Position | undefined {
  try {
    const [enqueuedAt, order, id] = JSON.parse(Buffer.from(cursor as string, 'base64url').toString());
    const isValid = Number.isSafeInteger(enqueuedAt) && Number.isSafeInteger(order) && typeof id === 'string';
    return isValid ? { enqueuedAt, order, id } : undefined;
  } catch {
    return undefined;
  }
}
