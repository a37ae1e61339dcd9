import { callNeverMade } from '../../core/engine/policy.error.js';
import { captureContext, detached } from '../../core/engine/scope.js';
import type { Classifiers } from '../../core/failure/classifier.js';
import type { Supervised, Supervisor } from '../../core/supervise.js';
import type { JobHandler } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import { JobAbortedError } from '../job-search.js';
import type { ClaimedJob, FailedEnd, RunEnd } from '../job-store.js';
import {
  type ActionEntry,
  type AttemptEntry,
  attemptEntry,
  attemptsIn,
  type EffectEntry,
  endedUncertain,
  type JournalEntry,
  type NotedEffect,
  stamp,
  standingAbort,
  unsettledIn,
} from '../journal.js';
import type { EarlyRetries } from './early-retries.js';
import type { JobLog } from './job-log.js';
import { LEASE_LOST } from './lease.js';
import { RunJournal } from './run-journal.js';
import { Steps } from './step.js';
import { judge, type Retry } from './verdict.js';

/** One interruption is a crash or a kill like any other. Two in a row may be the job's own doing. */
const INTERRUPTIONS_OF_A_SUSPECT = 2;
const MOST_INTERRUPTIONS_ALONE = 3;
/** Time for an effect that was aborted before it was sent to say so. */
const AFTER_ABORT_MS = 100;

type Result = string | undefined;

/** What all the runs of one worker share. */
export interface RunServices {
  readonly supervisor: Supervisor;
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
  readonly log: JobLog;
  readonly origins: JobOrigins;
  readonly earlyRetries: EarlyRetries;
  /** Lets an uncertain job go on if nothing is in doubt any more. It never rejects. */
  reconsider(job: ClaimedJob): Promise<void>;
  keepLateResult(job: ClaimedJob, result: Result): Promise<void>;
}

/** One run of a claimed job: whether it may begin, the call of its method, and how it ends. */
export class JobRun {
  private readonly journal: RunJournal;
  private running!: Supervised<Result>;
  private steps: Steps | undefined;
  private methodEffect: EffectEntry | undefined;
  private inRunContext: NonNullable<FailedEnd['inRunContext']> = (work) => work();
  private isAborted = false;
  private abortAction: ActionEntry | undefined;
  private methodEnded!: Promise<unknown>;
  private stopWaitingForMethod: (() => void) | undefined;
  /** How the method ended, if it did before an abort. */
  private ending: { result: Result } | { error: unknown } | undefined;

  constructor(
    private readonly job: ClaimedJob,
    private readonly handler: JobHandler,
    private readonly services: RunServices,
  ) {
    this.journal = new RunJournal(job, this.idempotent);
  }

  private get idempotent(): boolean | undefined {
    return this.handler.definition.settings.idempotent;
  }

  /** For a job that has effects, or has been interrupted: decides from its journal whether it runs, and how. */
  async review(): Promise<RunEnd | 'run' | 'run-alone'> {
    // The worker that lost it was alive, and finished it.
    const success = (await this.journal.read()).find((entry) => entry.outcome === 'succeeded');
    if (success) return { action: 'complete', result: success.result };

    await this.recordInterruptions();
    const entries = await this.journal.read();
    const unsettled = this.idempotent ? [] : unsettledIn(entries);
    if (unsettled.length > 0) {
      return this.failAsUncertain(unsettled, new Error('Its run was cut short, and may have had its effect.'));
    }

    const abortAction = standingAbort(entries);
    if (abortAction) return this.fail(abortedError(abortAction));

    const recent = sinceLastEnd(entries);
    if (countInterruptionsAlone(recent) >= MOST_INTERRUPTIONS_ALONE) {
      const cause = 'It ends its process, or blocks the event loop for longer than jobs.worker.lease.';
      return this.fail(new Error(`Interrupted ${MOST_INTERRUPTIONS_ALONE} times while it ran alone. ${cause}`));
    }
    return countInterruptions(recent) >= INTERRUPTIONS_OF_A_SUSPECT ? 'run-alone' : 'run';
  }

  recordIsolation(): Promise<void> {
    return this.journal.record({ ...stamp(this.job.attempt), outcome: 'isolated' });
  }

  async perform(): Promise<RunEnd> {
    const { job, journal, services } = this;
    this.running = services.supervisor.run(() => (this.methodEnded = this.work()), { attempt: job.attempt, journal });
    job.lease.onEnd((reason) => void this.abort(reason));
    job.lease.onAbortNoted = () => void this.heedAbortAction();
    try {
      await this.running.result;
    } catch {
      // The method's error is in `ending`. After a person's abort, the method decides how the job ends.
      if (this.abortAction && !this.isAborted) await this.waitForMethod();
    }
    this.steps?.close();

    const { ending } = this;
    if (ending && 'result' in ending) {
      if (job.lease.mayBeLost) await services.keepLateResult(job, ending.result);
      return { action: 'complete', result: ending.result };
    }
    journal.onWrite = () => void services.reconsider(job);
    const end = await this.inRunContext(() => (ending ? this.afterFailure(ending.error) : this.afterAbort()));
    return end.action === 'fail' ? { ...end, inRunContext: this.inRunContext } : end;
  }

  private async recordInterruptions(): Promise<void> {
    const { job, journal } = this;
    const entries = await journal.read();
    const unrecorded = job.interruptions - countInterruptions(entries);
    if (unrecorded <= 0) return;

    // A run that noted nothing did nothing, unless it was one of release 0.2.0, or from before the job was marked.
    const wasUnnoted = !job.needsReview && (this.idempotent === false || endedUncertain(entries));
    if (wasUnnoted) await journal.record(journal.effectEntry(job.type, 'method'));
    for (let count = 0; count < unrecorded; count++) {
      await journal.record(attemptEntry(job.attempt, 'interrupted', new Error('Its worker lost the lease.')));
    }
  }

  private async work(): Promise<Result> {
    const { job, journal } = this;
    this.steps = Steps.open(job.type, journal);
    try {
      const result = await this.services.origins.restore(job, () => this.callMethod());
      // What it returns after a refusal may be half of its work.
      if (journal.hasRefused) throw LEASE_LOST;
      this.returned(result);
      return result;
    } catch (error) {
      if (!this.isAborted) this.ending = { error };
      throw error;
    } finally {
      if (journal.isBusy && !this.isAborted) await journal.idle(job.lease.durationMs);
    }
  }

  private callMethod(): Promise<Result> {
    // So that the log's lines about the run have its trace and its tenant. They are no part of its attempt.
    // Not `AsyncLocalStorage.snapshot()`, which on Node 20 costs a tenth of a quick job.
    const context = captureContext();
    this.inRunContext = (work) => context.runInAsyncScope(() => detached(work));
    return this.idempotent === false ? this.callMethodAsEffect() : this.handler.call(this.job.args);
  }

  private async callMethodAsEffect(): Promise<Result> {
    const { job, journal, handler } = this;
    const entry = journal.effectEntry(job.type, 'method');
    let hasBegun = false;
    try {
      await journal.record(entry);
      journal.requireLease();
      if (this.isAborted) throw job.lease.endedBy;
      hasBegun = true;
      this.methodEffect = entry;
      return await handler.call(job.args);
    } catch (error) {
      // One of the method's own decorators may have refused the call.
      if (!hasBegun || callNeverMade(error) === handler.definition.label) journal.endEffect(entry.effect, 'none');
      throw error;
    }
  }

  /** A method that knows that it was cut short may return with its work half done. One that cannot know has done it all. */
  private returned(result: Result): void {
    if (!this.isAborted) this.ending = { result };
    else if (!this.running.mayKnowOfAbort) this.services.keepLateResult(this.job, result).catch(() => {});
  }

  private async abort(reason: unknown): Promise<void> {
    // No other worker will repeat a noted effect, and only its answer can settle the doubt.
    if (reason === LEASE_LOST && this.journal.hasRunningEffect) await this.journal.idle(this.job.lease.durationMs);
    this.isAborted = true;
    this.running.abort(reason);
    this.stopWaitingForMethod?.();
  }

  /** If the store does not answer, a failure of the method or the next run finds the abort. */
  private async heedAbortAction(): Promise<void> {
    const action = standingAbort(await this.job.readJournal().catch(() => []));
    if (!action) return;
    this.abortAction = action;
    this.running.abort(abortedError(action));
  }

  private waitForMethod(): Promise<void> {
    return new Promise((resolve) => {
      this.stopWaitingForMethod = resolve;
      this.methodEnded.then(this.stopWaitingForMethod, this.stopWaitingForMethod);
    });
  }

  /** A shutdown or a lost lease stopped the run. That spends no attempt. */
  private async afterAbort(): Promise<RunEnd> {
    const { job, journal } = this;
    await journal.idle(AFTER_ABORT_MS);
    job.lease.throwIfLost();
    return (await this.stopIfUnsettled(job.lease.endedBy)) ?? { action: 'postpone', waitMs: 0 };
  }

  private async afterFailure(error: unknown): Promise<RunEnd> {
    const { job, journal, methodEffect } = this;
    const { classifiers, giveUpAfter } = this.services;
    const { effects } = this.running;
    const marksItsEffects = effects.hasReachedMarked || journal.hasReplayedMarked;
    if (methodEffect && marksItsEffects && !journal.hasRefused) journal.endEffect(methodEffect.effect, 'none');

    job.lease.throwIfLost();
    const stopped = await this.stopIfUnsettled(error);
    if (stopped) return stopped;

    // Read afresh, since an abort may have come a moment ago.
    const entries = await job.readJournal();
    const abortAction = standingAbort(entries);
    if (abortAction) return this.fail(abortedError(abortAction, error));

    const history = sinceRequeue(attemptsIn(entries));
    const hadEffect = effects.unrepeatable !== undefined;
    const run = { error, hadEffect, attempt: job.attempt, postponedForMs: postponedFor(history) };
    const verdict = judge(run, { ...this.handler.definition.settings, classifiers, giveUpAfter });
    if (verdict.outcome === 'postponed') return this.postpone(error, verdict.waitMs, history);
    if (verdict.outcome === 'retried') return this.retry(error, verdict, history);
    return this.fail(error);
  }

  private async stopIfUnsettled(error: unknown): Promise<RunEnd | undefined> {
    // Before the flush: an effect that ends during it is not yet stored as ended.
    const { unsettled } = this.journal;
    await this.journal.flush();
    return unsettled.length > 0 ? this.failAsUncertain(unsettled, error) : undefined;
  }

  private async postpone(error: unknown, waitMs: number, history: AttemptEntry[]): Promise<RunEnd> {
    const { job, journal } = this;
    this.services.earlyRetries.notePostponed(job, error);
    // A day behind an open circuit is one entry, not thousands.
    if (history.at(-1)?.outcome !== 'postponed') await journal.record(attemptEntry(job.attempt, 'postponed', error));
    return { action: 'postpone', waitMs };
  }

  private async retry(error: unknown, verdict: Retry, history: AttemptEntry[]): Promise<RunEnd> {
    const { job } = this;
    // What an early retry skipped is waited now, and the last retry is never early: the job covers as many hours.
    const waitMs = verdict.waitMs + skippedWait(history);
    const nextIsLast = job.attempt === this.handler.definition.settings.retries;
    const mayEndEarly = !nextIsLast && this.services.earlyRetries.offer(job, waitMs, verdict.askedMs);
    const dueAt = mayEndEarly ? Date.now() + waitMs : undefined;

    await this.journal.record({ ...attemptEntry(job.attempt, 'retried', error), dueAt });
    this.services.log.retrying(job, job.attempt, waitMs);
    return { action: 'retry', waitMs, error };
  }

  private async fail(error: unknown): Promise<RunEnd> {
    await this.journal.record(attemptEntry(this.job.attempt, 'failed', error));
    return { action: 'fail', error, uncertain: false };
  }

  private async failAsUncertain(unsettled: NotedEffect[], error: unknown): Promise<RunEnd> {
    const nested = unsettled.find(({ kind }) => kind !== 'method');
    if (nested) this.services.log.stoppedByEffect(this.job, nested);
    await this.journal.record(attemptEntry(this.job.attempt, 'uncertain', error));
    return { action: 'fail', error, uncertain: true };
  }
}

function abortedError({ by = 'the app' }: ActionEntry, cause?: unknown): JobAbortedError {
  return new JobAbortedError(
    `Aborted by ${by}`,
    cause === undefined || cause instanceof JobAbortedError ? {} : { cause },
  );
}

function after<T>(entries: readonly T[], isBoundary: (entry: T) => boolean): T[] {
  return entries.slice(entries.findLastIndex(isBoundary) + 1);
}

function sinceRequeue(history: AttemptEntry[]): AttemptEntry[] {
  return after(history, ({ outcome }) => outcome === 'failed' || outcome === 'uncertain');
}

/** The interruptions and isolations since a run last reached an end. */
function sinceLastEnd(entries: JournalEntry[]): JournalEntry[] {
  const lastEnd = attemptsIn(entries).findLast(({ outcome }) => outcome !== 'interrupted');
  const recent = after(entries, (entry) => entry === lastEnd);
  return recent.filter(({ outcome }) => outcome === 'interrupted' || outcome === 'isolated');
}

function countInterruptions(entries: JournalEntry[]): number {
  return entries.filter(({ outcome }) => outcome === 'interrupted').length;
}

function countInterruptionsAlone(recent: JournalEntry[]): number {
  return countInterruptions(recent.filter((_entry, index) => recent[index - 1]?.outcome === 'isolated'));
}

function postponedFor(history: AttemptEntry[]): number {
  const first = history.find(({ outcome }) => outcome === 'postponed');
  return first ? Date.now() - first.at.getTime() : 0;
}

function skippedWait(history: AttemptEntry[]): number {
  const dueAt = history.findLast(({ outcome }) => outcome === 'retried')?.dueAt ?? 0;
  return Math.max(dueAt - Date.now(), 0);
}
