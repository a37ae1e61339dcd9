import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { propertyOf } from '../../core/failure/causes.js';
import { WouldDeadlockError } from '../embedded/pglite.store.js';
import { type Claimant, type ClaimedJob, Lease, type RunEnd } from '../job-store.js';
import { mustBeReviewed } from '../journal.js';
import { errorAsText, storableText } from '../storable.js';
import type { Claim, LeaseEnd, Success } from '../stores/store-driver.js';
import { Batcher } from './batcher.js';
import type { StoreConnection } from './store-connection.js';
import { appId, EFFECTS_FORMAT, type LeasedRow, toJournal, UNCERTAIN_MARK, unknownFormatOf } from './stored-format.js';

export const ASK_AGAIN_MS = 500;
/** In case a wake-up is lost. */
const LONGEST_WAIT_MS = 5000;
/** One statement for so many halves PostgreSQL's work. More would gain little, and leave its other cores idle. */
const MOST_AT_ONCE = 8;
const LONGEST_TURN_MS = 50;
const LONGEST_STACK = 4000;
/** PostgreSQL's class of errors for bad data, such as text that the database's encoding lacks. */
const UNSTORABLE = /^22...$/;

/** What the lanes of one instance share. */
export interface Workforce {
  readonly store: StoreConnection;
  readonly claimant: Claimant;
  /** Of the jobs that are running. */
  readonly leases: Map<LeasedRow, Lease>;
  readonly stopping: AbortSignal;
  /** Aborts when the shutdown waits for nothing more. */
  readonly drained: AbortSignal;
  readonly isPaused: boolean;
}

/** Leases one lane's jobs, has each of them run, and stores its end. */
export class LaneWorker {
  /** Each job is held from its claim until its end is stored. */
  readonly held = new Set<Promise<void>>();
  /** Resolves after `stopping`, once it holds no job. */
  readonly finished: Promise<void>;
  private readonly woken = new Condition();
  private readonly idle = new Condition();
  private ifBusy: (() => void) | undefined;
  /** A job that succeeds hands its place to the next in the same round trip. */
  private readonly successes = new Batcher(MOST_AT_ONCE, setImmediate, (batch: Success[]) =>
    this.claim(batch.length, batch),
  );

  constructor(
    private readonly queue: string,
    private readonly concurrency: number,
    private readonly all: Workforce,
  ) {
    this.finished = this.fillPlaces();
  }

  /** Has it look for jobs. Resolves once it has room, and has found none. */
  wake(ifBusy?: () => void): Promise<void> {
    this.ifBusy = ifBusy ?? this.ifBusy;
    this.woken.notify();
    return this.idle.next;
  }

  private get mayClaim(): boolean {
    return !this.all.isPaused && !this.all.stopping.aborted;
  }

  private async fillPlaces(): Promise<void> {
    const { store, stopping } = this.all;
    // Asking for a job that is not there has its cost, so it asks for more only while it gets them.
    let appetite = 1;
    while (!stopping.aborted || this.held.size > 0) {
      const woken = this.woken.next;
      const count = Math.min(appetite, this.concurrency - this.held.size);
      if (count <= 0 || !this.mayClaim) {
        this.ifBusy?.();
        this.ifBusy = undefined;
        await woken;
        continue;
      }
      try {
        const { claimed, dueAt = Infinity } = await this.claim(count);
        store.status.claimSucceeded();
        appetite = claimed.length < count ? 1 : Math.min(2 * appetite, MOST_AT_ONCE);
        if (claimed.length === count) continue;
        this.idle.notify();
        // Not a race with a timer, of which a lane that is never woken would keep every one in memory.
        const timer = setTimeout(() => this.woken.notify(), Math.min(Math.max(dueAt - Date.now(), 1), LONGEST_WAIT_MS));
        await woken;
        clearTimeout(timer);
      } catch (error) {
        store.report(error);
        await sleep(ASK_AGAIN_MS);
      }
    }
  }

  private async claim(count: number, successes: Success[] = []): Promise<Claim> {
    const { store } = this.all;
    const claim = await store.driver.queues.completeAndClaim(this.queue, successes, this.mayClaim ? count : 0);
    for (const row of claim.claimed) {
      // If the store fails, the job counts as interrupted when its lease runs out, and spends no attempt.
      const holding = this.hold(row).catch(store.report);
      this.held.add(holding);
      void holding.then(() => {
        this.held.delete(holding);
        this.woken.notify();
      });
    }
    return claim;
  }

  private async hold(row: LeasedRow): Promise<void> {
    const { claimant, leases } = this.all;
    const job = this.toClaimedJob(row);
    job.lease.renewed();
    leases.set(row, job.lease);
    // First all the leases of the claim begin, since a job may block the event loop.
    await Promise.resolve();
    while (isTurnOverlong()) await sleep(1);
    const end = await claimant.run(job).finally(() => {
      job.lease.release();
      leases.delete(row);
    });

    if (end.action === 'abandon') return;
    const isStored = await this.storeEnd(row, toLeaseEnd(end));
    if (end.action === 'complete' && !isStored) await claimant.resultRefused(job, end.result);
    if (end.action === 'fail' && isStored) void claimant.failureStored(job, end);
  }

  /** False if the store refuses it. Giving up sooner would make the job run again. */
  private async storeEnd(job: LeasedRow, end: LeaseEnd): Promise<boolean> {
    const { queues, jobs } = this.all.store.driver;
    let tries = 0;
    if (end.state === 'completed') {
      const claim = await this.successes.add({ job, result: end.result }, end.result?.length ?? 0).catch(() => {});
      if (claim?.completed.includes(job.token)) return true;
      tries++;
    }

    return this.persist(async () => {
      // An earlier try may have been stored, and only its answer lost.
      const mayBeStored = tries++ > 0;
      if (await queues.endIfLeased(job, end).catch(refusedIfUnstorable)) return true;
      return mayBeStored && (await jobs.read(job.id))?.state === end.state;
    });
  }

  private toClaimedJob(row: LeasedRow): ClaimedJob {
    const { store } = this.all;
    const { jobs } = store.driver;
    const { data, enqueuedAt, interruptions } = row;
    const lease = new Lease(store.options.leaseMs);
    return {
      id: appId(row.id),
      type: data.type,
      args: data.args,
      context: data.context,
      trace: data.trace,
      needsReview: data.version === EFFECTS_FORMAT,
      unknownFormat: unknownFormatOf(data),
      attempt: row.attempts + 1,
      enqueuedAt,
      interruptions,
      lease,
      readJournal: async () => toJournal(await store.use(() => jobs.readLog(row))),
      appendIfLeased: (append) =>
        this.persist(
          () => jobs.changeIf(row, 'token', row.token, { append }),
          // A note that is written twice does no harm, and the effect can wait.
          () => mustBeReviewed(append) && !lease.endedBy,
        ),
      appendIfPresent: async (append) => {
        // The time tells the job from a later one with its id.
        await this.persist(() => jobs.changeIf(row, 'addedAt', enqueuedAt, { append }));
      },
    };
  }

  /** Writes until the store has answered. */
  private async persist(write: () => Promise<boolean>, mayRepeat = () => true): Promise<boolean> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (error instanceof WouldDeadlockError || this.all.drained.aborted || !mayRepeat()) throw error;
        this.all.store.report(error);
      }
      await sleep(ASK_AGAIN_MS, undefined, { ref: false });
    }
  }
}

let turnBeganAt: number | undefined;

/** Jobs that block the event loop one after another would together outlast a lease, with no renewal or end sent. */
function isTurnOverlong(): boolean {
  if (turnBeganAt !== undefined) return performance.now() - turnBeganAt > LONGEST_TURN_MS;
  turnBeganAt = performance.now();
  void setImmediate().then(() => (turnBeganAt = undefined));
  return false;
}

/** Whoever has taken `next` hears of each later `notify`, however late it begins to wait. */
class Condition {
  private resolve!: () => void;
  next = this.renew();

  notify(): void {
    this.resolve();
    this.next = this.renew();
  }

  private renew(): Promise<void> {
    return new Promise((resolve) => (this.resolve = resolve));
  }
}

/** Its texts are safe to store, whatever the method threw. */
function toLeaseEnd(end: Exclude<RunEnd, { action: 'abandon' }>): LeaseEnd {
  if (end.action === 'complete') return { state: 'completed', result: end.result };
  if (end.action === 'postpone') return { state: 'delayed', waitMs: Math.ceil(end.waitMs) };

  const mark = end.action === 'fail' && end.uncertain ? `${UNCERTAIN_MARK}it may have had its effect. ` : '';
  const failedReason = mark + errorAsText(end.error);
  const failure = { failedReason, stacktrace: JSON.stringify([failedReason + framesOf(end.error)]) };
  if (end.action === 'fail') return { state: 'failed', failure };
  return { state: 'delayed', waitMs: Math.ceil(end.waitMs), failure };
}

/** A stack without its first lines, which name the error and none of its causes. */
function framesOf(error: unknown): string {
  const stack = propertyOf(error, 'stack');
  if (typeof stack !== 'string') return '';
  const start = stack.indexOf('\n    at ');
  return start < 0 ? '' : storableText(stack.slice(start), LONGEST_STACK);
}

function refusedIfUnstorable(error: unknown): false {
  if (UNSTORABLE.test(String(propertyOf(error, 'code')))) return false;
  throw error;
}
