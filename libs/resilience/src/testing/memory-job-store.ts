import { AsyncLocalStorage } from 'node:async_hooks';
import type { JobStatus, JobTransaction } from '../jobs/api/job-scheduler.js';
import { isUncertain, statusOf } from '../jobs/job-actions.js';
import { type JobQuery, type ListedJob, SearchResult } from '../jobs/job-search.js';
import {
  type Claimant,
  type ClaimedJob,
  type JobChange,
  type JobStore,
  Lease,
  type NewJob,
  type RunEnd,
  type StoredJob,
} from '../jobs/job-store.js';
import { attemptsIn, type JournalEntry, mustBeReviewed } from '../jobs/journal.js';
import { WorkerProcess } from './worker-process.js';

interface Row extends NewJob, Omit<StoredJob, 'error' | 'uncertain'> {
  /** What a test sees of the job. It is changed in place. */
  readonly status: JobStatus;
  readonly interruptions: number;
  /** Of the run that holds it. */
  readonly lease?: Lease | undefined;
}

interface Transaction {
  /** Rows that nobody else sees yet, by their ids. */
  readonly rows: Map<string, Row>;
  isOpen: boolean;
}

/** A store that hands out a job only when it is told to, and whose leases run out only then. */
export class MemoryJobStore implements JobStore {
  /** In the order enqueued. */
  readonly jobs: JobStatus[] = [];
  private readonly rows = new WeakMap<JobStatus, Row>();
  private readonly transactions = new AsyncLocalStorage<Transaction>();
  private worker!: Claimant;
  private revisions = 0;

  constructor(private readonly leaseMs: number) {}

  async addIfAbsent(job: NewJob, transaction?: JobTransaction): Promise<string | undefined> {
    const known = this.find(job.id, transaction);
    if (!known) this.put(this.newRow(job, []), transaction);
    return known?.type;
  }

  async read(id: string, transaction?: JobTransaction): Promise<StoredJob | undefined> {
    const row = this.find(id, transaction);
    return row && snapshotOf(row);
  }

  async replaceIfUnchanged(
    old: StoredJob,
    job: NewJob,
    entry: JournalEntry,
    transaction?: JobTransaction,
  ): Promise<boolean> {
    const isUnchanged = this.find(old.id, transaction)?.revision === old.revision;
    if (isUnchanged) this.put(this.newRow(job, [entry]), transaction);
    return isUnchanged;
  }

  async changeIfUnchanged(job: StoredJob, change: JobChange): Promise<boolean> {
    const row = this.find(job.id);
    if (row?.revision !== job.revision) return false;
    if (row.state === 'running' && change.to) throw new TypeError('Only its worker ends the run of a job.');

    this.append(row, change.append ?? []);
    if (change.to === 'waiting') this.update(row, { state: 'waiting', attempts: change.attempts });
    if (change.to === 'delayed') this.update(row, { state: 'delayed', dueAt: Date.now() + change.waitMs });
    if (change.to === 'succeeded') this.update(row, { state: 'succeeded', result: change.result });
    if (change.to === 'removed') this.jobs.splice(this.jobs.indexOf(row.status), 1);
    if (change.append?.some(({ outcome }) => outcome === 'aborted')) row.lease?.onAbortNoted?.();
    return true;
  }

  async list(query: JobQuery): Promise<ListedJob[]> {
    const result = new SearchResult(query);
    result.add(this.jobs.map((status) => snapshotOf(this.rows.get(status)!)));
    return result.jobs;
  }

  startClaiming(worker: Claimant): void {
    this.worker = worker;
  }

  pauseClaiming(): void {}

  resumeClaiming(): void {}

  /** Holds back the jobs that `work` enqueues with a transaction until it resolves. */
  async transaction<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const transaction: Transaction = { rows: new Map(), isOpen: true };
    try {
      const result = await this.transactions.run(transaction, work);
      for (const row of transaction.rows.values()) {
        const isReplacement = row.journal.length > 0;
        if (isReplacement || !this.find(row.id)) this.put(row);
      }
      return result;
    } finally {
      transaction.isOpen = false;
    }
  }

  /** One run of a job that waits, whether or not it is due. */
  async run(id: string): Promise<RunEnd | undefined> {
    const claimed = this.claim(id);
    if (!claimed) return undefined;
    const process = new WorkerProcess();
    const job = process.withWritesOf(claimed);
    const end = await process.run(() => this.worker.run(job));
    await this.finish(job, end);
    return end;
  }

  /** Undefined unless the job waits. */
  claim(id: string): ClaimedJob | undefined {
    const row = this.find(id);
    if (row?.state !== 'waiting' && row?.state !== 'delayed') return undefined;

    const lease = new Lease(this.leaseMs);
    this.update(row, { state: 'running', lease });
    return {
      ...row,
      attempt: row.attempts + 1,
      lease,
      readJournal: async () => [...row.journal],
      appendIfPresent: async (entries) => this.append(row, entries),
      appendIfLeased: async (entries) => {
        if (row.lease === lease) this.append(row, entries);
        return row.lease === lease;
      },
    };
  }

  /** Stores the end of a run, if that still holds the lease. */
  async finish(job: ClaimedJob, end: RunEnd): Promise<void> {
    const row = this.find(job.id);
    if (row?.lease !== job.lease) {
      if (end.action === 'complete') await this.worker.resultRefused(job, end.result);
      return;
    }
    if (end.action === 'abandon') return this.expireLease(job.id);

    const ended = { lease: undefined, attempts: row.attempts + Number(end.action !== 'postpone') };
    if (end.action === 'complete') return this.update(row, { ...ended, state: 'succeeded', result: end.result });
    if (end.action !== 'fail') return this.update(row, { ...ended, state: 'delayed', dueAt: Date.now() + end.waitMs });

    this.update(row, { ...ended, state: 'failed' });
    await this.worker.failureStored(job, end);
  }

  /** Takes a running job back, as a store does when its worker has died or stalled. That worker is not told. */
  expireLease(id: string): void {
    const row = this.find(id);
    if (row?.lease) this.update(row, { state: 'waiting', lease: undefined, interruptions: row.interruptions + 1 });
  }

  private uncommitted(transaction: JobTransaction | undefined): Map<string, Row> | undefined {
    const current = transaction && this.transactions.getStore();
    return current?.isOpen ? current.rows : undefined;
  }

  private find(id: string, transaction?: JobTransaction): Row | undefined {
    const status = this.jobs.find((job) => job.id === id);
    return this.uncommitted(transaction)?.get(id) ?? (status && this.rows.get(status));
  }

  private newRow(job: NewJob, journal: JournalEntry[]): Row {
    const state = job.delay > 0 ? 'delayed' : 'waiting';
    const enqueuedAt = Date.now();
    const counters = { attempts: 0, interruptions: 0, revision: '', order: this.revisions };
    const row: Row = { ...job, ...counters, status: {} as JobStatus, state, enqueuedAt, journal };
    this.rows.set(row.status, row);
    this.update(row, { dueAt: enqueuedAt + job.delay });
    return row;
  }

  /** In place of any other with its id. */
  private put(row: Row, transaction?: JobTransaction): void {
    const uncommitted = this.uncommitted(transaction);
    if (uncommitted) return void uncommitted.set(row.id, row);

    const old = this.find(row.id);
    if (old) this.jobs.splice(this.jobs.indexOf(old.status), 1);
    this.jobs.push(row.status);
  }

  private append(row: Row, entries: readonly JournalEntry[]): void {
    this.update(row, {
      journal: [...row.journal, ...entries],
      needsReview: row.needsReview || mustBeReviewed(entries),
    });
  }

  private update(row: Row, fields: Partial<Row>): void {
    Object.assign(row, fields, { revision: String(++this.revisions) });
    for (const key of Object.keys(row.status)) Reflect.deleteProperty(row.status, key);
    Object.assign(row.status, statusOf(snapshotOf(row)));
  }
}

function snapshotOf(row: Row): StoredJob {
  const journal = row.journal.map((entry) => ('result' in entry ? { ...entry, result: undefined } : entry));
  const error = row.state === 'failed' ? attemptsIn(journal).at(-1)?.error : undefined;
  const dueAt = row.state === 'delayed' ? row.dueAt : undefined;
  return { ...row, journal, dueAt, error, uncertain: isUncertain(row) };
}
