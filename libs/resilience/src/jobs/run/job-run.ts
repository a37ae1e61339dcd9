import type { Fields } from '../../core/engine/events.js';
import { callNeverMade } from '../../core/engine/policy.error.js';
import { captureContext, detached } from '../../core/engine/scope.js';
import type { Classifiers } from '../../core/failure/classifier.js';
import type { supervise, Supervised } from '../../core/supervise.js';
import { formatDuration } from '../../core/time/duration.js';
import type { JobHandler } from '../job-catalog.js';
import type { JobOrigins } from '../job-origins.js';
import { type ClaimedJob, LEASE_LOST, type RunEnd } from '../job-store.js';
import {
  type ActionEntry,
  attemptsIn,
  endedUncertain,
  interruptionsIn,
  type NotedEffect,
  standingAbort,
  unsettledIn,
} from '../journal.js';
import type { EarlyRetries } from './early-retries.js';
import { RunJournal } from './run-journal.js';
import { Steps } from './step.js';
import { judge } from './verdict.js';

/** One interruption is a crash or a kill like any other. Two in a row may be the job's own doing. */
const INTERRUPTIONS_OF_A_SUSPECT = 2;
const MOST_INTERRUPTIONS_ALONE = 3;
/** Time for an effect that was aborted before it was sent to say so. */
const AFTER_ABORT_MS = 100;
/** For an abort, when the store has not answered. */
const LOOK_AGAIN_MS = 500;

type Result = string | undefined;

/** Each topic of each type of job has an allowance of its own, so that a flood of retries hides no failure. */
export type LogTopic = 'retries' | 'failures' | 'effects' | 'interruptions' | 'hung runs';

/** What a run needs of its worker. */
interface Worker {
  readonly options: { readonly origins: JobOrigins; readonly classifiers: Classifiers; readonly giveUpAfter: number };
  readonly earlyRetries: EarlyRetries;
  readonly supervise: typeof supervise;
  log(topic: LogTopic, job: ClaimedJob, text: string, fields: Fields): void;
  keepLateResult(job: ClaimedJob, result: Result): Promise<void>;
  reconsider(job: ClaimedJob): Promise<void>;
}

/** What a job fails with when someone has aborted it. */
class JobAbortedError extends Error {
  override readonly name = 'JobAbortedError';

  constructor({ by = 'the app' }: ActionEntry, cause?: unknown) {
    super(`Aborted by ${by}`, cause === undefined || cause instanceof JobAbortedError ? {} : { cause });
  }
}

/** One run of a claimed job: whether it may begin, the call of its method, and how it ends. */
export class JobRun {
  readonly journal: RunJournal;
  private attempt: Supervised | undefined;
  private steps!: Steps;
  /** The note that stands for the whole method of an `idempotent: false` job, once that has begun. */
  private methodEffect: string | undefined;
  /** A person's abort. The run still waits for the method, which decides how the job ends. */
  private abortError: JobAbortedError | undefined;
  private abortLookup: Promise<void> | undefined;
  /** A shutdown or a lost lease has ended the wait for the method. */
  private isCutShort = false;
  /** How the method ended, unless the run was cut short first. */
  private ending: { result: Result } | { error: unknown } | undefined;
  private inRunContext = <T>(work: () => T): T => work();

  constructor(
    readonly job: ClaimedJob,
    private readonly handler: JobHandler,
    private readonly worker: Worker,
  ) {
    this.journal = new RunJournal(job, handler.definition.settings.idempotent);
    // From the claim on, since the store tells of an abort only once.
    job.lease.onAbortNoted = () => void (this.abortLookup = this.lookForAbort());
  }

  /** For a job that has effects, or has been interrupted: decides from its journal whether it runs, and how. */
  async review(): Promise<RunEnd | 'run' | 'run-alone'> {
    const { job, journal } = this;
    const past = await journal.read();
    // The worker that lost it was alive, and finished it.
    const success = past.find((entry) => entry.outcome === 'succeeded');
    if (success) return { action: 'complete', result: success.result };

    const unrecorded = job.interruptions - interruptionsIn(past).ever;
    // A run that noted nothing did nothing, unless it was one of release 0.2.0, or from before the job was marked.
    const wasUnnoted = !job.needsReview && (journal.idempotent === false || endedUncertain(past));
    if (unrecorded > 0 && wasUnnoted) await journal.record(journal.effectEntry(job.type, 'method'));
    for (let count = 0; count < unrecorded; count++) {
      await journal.recordAttempt('interrupted', new Error('Its worker lost the lease.'));
    }

    await this.abortLookup;
    const entries = await journal.read();
    const unsettled = journal.idempotent ? [] : unsettledIn(entries);
    if (unsettled.length > 0)
      return this.fail(new Error('Its run was cut short, and may have had its effect.'), unsettled);

    const abort = standingAbort(entries);
    if (abort) return this.fail(new JobAbortedError(abort));

    const { inARow, alone } = interruptionsIn(entries);
    if (alone >= MOST_INTERRUPTIONS_ALONE) {
      const cause = 'It ends its process, or blocks the event loop for longer than jobs.worker.lease.';
      return this.fail(new Error(`Interrupted ${MOST_INTERRUPTIONS_ALONE} times while it ran alone. ${cause}`));
    }
    return inARow >= INTERRUPTIONS_OF_A_SUSPECT ? 'run-alone' : 'run';
  }

  async perform(): Promise<RunEnd> {
    const { job, journal, worker } = this;
    if (this.abortError) return this.fail(this.abortError);

    await new Promise<void>((stopWaiting) => {
      const work = (attempt: Supervised): Promise<void> => this.work(attempt, stopWaiting);
      // The method's error is in `ending`.
      detached(() => worker.supervise(work, { attempt: job.attempt, journal })).catch(() => {});
      job.lease.onEnd((reason) => void this.cutShort(reason, stopWaiting));
    });
    this.steps.close();

    const { ending } = this;
    if (ending && 'result' in ending) {
      if (job.lease.mayBeLost) await worker.keepLateResult(job, ending.result);
      return { action: 'complete', result: ending.result };
    }
    journal.onWrite = () => void worker.reconsider(job);
    return this.inRunContext(() => (ending ? this.afterFailure(ending.error) : this.afterCut()));
  }

  private async work(attempt: Supervised, onEnd: () => void): Promise<void> {
    const { job, journal, worker } = this;
    this.attempt = attempt;
    this.steps = new Steps(job.type, journal, attempt.scope);
    try {
      const result = await worker.options.origins.restore(job, () => this.callMethod());
      // What it returns after a refusal may be half of its work.
      if (journal.hasRefused) throw LEASE_LOST;

      // So may what a method returns that knows that it was cut short. One that cannot know has done it all.
      const mayKnow = attempt.scope.hasGivenSignal || attempt.scope.hasStoppedCall;
      if (!this.isCutShort) this.ending = { result };
      else if (!mayKnow) worker.keepLateResult(job, result).catch(() => {});
    } catch (error) {
      if (!this.isCutShort) this.ending = { error };
      throw error;
    } finally {
      if (journal.isBusy && !this.isCutShort) await journal.idle(job.lease.durationMs);
      // What a failed method left running may begin no effect.
      if (this.ending && 'error' in this.ending) attempt.scope.supersede();
      onEnd();
    }
  }

  private callMethod(): Promise<Result> {
    // So that the log's lines about the run have its trace and its tenant. They are no part of its attempt.
    // Not `AsyncLocalStorage.snapshot()`, which on Node 20 costs a tenth of a quick job.
    const context = captureContext();
    this.inRunContext = (work) => context.runInAsyncScope(() => detached(work));
    return this.journal.idempotent === false ? this.callMethodAsEffect() : this.handler.call(this.job.args);
  }

  private async callMethodAsEffect(): Promise<Result> {
    const { job, journal, handler } = this;
    const entry = journal.effectEntry(job.type, 'method');
    try {
      await journal.record(entry);
      await this.abortLookup;
      journal.requireLease();
      if (this.abortError || this.isCutShort) throw this.abortError ?? job.lease.endedBy;
      this.methodEffect = entry.effect;
      return await handler.call(job.args);
    } catch (error) {
      // One of the method's own decorators may have refused the call.
      const neverBegan = !this.methodEffect || callNeverMade(error) === handler.definition.label;
      if (neverBegan) journal.endEffect(entry.effect, 'none');
      throw error;
    }
  }

  private async lookForAbort(): Promise<void> {
    const { job } = this;
    const entries = await job.readJournal().catch(() => undefined);
    if (!entries) return void setTimeout(() => job.lease.onAbortNoted?.(), LOOK_AGAIN_MS).unref();

    const abort = standingAbort(entries);
    if (!abort) return;
    this.abortError = new JobAbortedError(abort);
    this.attempt?.abort(this.abortError);
  }

  private async cutShort(reason: unknown, stopWaiting: () => void): Promise<void> {
    // No other worker will repeat a noted effect, and only its answer can settle the doubt.
    if (reason === LEASE_LOST && this.journal.hasRunningEffect) await this.journal.idle(this.job.lease.durationMs);
    this.isCutShort = true;
    this.attempt!.abort(reason);
    stopWaiting();
  }

  /** That spends no attempt. */
  private async afterCut(): Promise<RunEnd> {
    await this.journal.idle(AFTER_ABORT_MS);
    const unsettled = await this.journal.flush();
    return unsettled.length > 0 ? this.fail(this.job.lease.endedBy, unsettled) : { action: 'postpone', waitMs: 0 };
  }

  private async afterFailure(error: unknown): Promise<RunEnd> {
    const { job, journal, worker, methodEffect } = this;
    const { effects } = this.attempt!;
    const marksItsEffects = effects.hasReachedMarked || this.steps.hasReplayedMarked;
    if (methodEffect && marksItsEffects && !journal.hasRefused) journal.endEffect(methodEffect, 'none');

    const unsettled = await journal.flush();
    if (unsettled.length > 0) return this.fail(error, unsettled);

    // Read afresh, since an abort may have come a moment ago.
    const entries = await job.readJournal();
    const abort = standingAbort(entries);
    if (abort) return this.fail(new JobAbortedError(abort, error));

    const ever = attemptsIn(entries);
    const runs = ever.slice(ever.findLastIndex(({ outcome }) => outcome === 'failed' || outcome === 'uncertain') + 1);
    const postponedAt = runs.find(({ outcome }) => outcome === 'postponed')?.at;
    const postponedForMs = postponedAt ? Date.now() - postponedAt.getTime() : 0;
    const run = { error, attempt: job.attempt, hadEffect: effects.unrepeatable !== undefined, postponedForMs };
    const { settings } = this.handler.definition;
    const { classifiers, giveUpAfter } = worker.options;
    const verdict = judge(run, { ...settings, classifiers, giveUpAfter });
    if (verdict.outcome === 'failed') return this.fail(error);

    if (verdict.outcome === 'postponed') {
      worker.earlyRetries.notePostponed(job, error);
      // A day behind an open circuit is one entry, not thousands.
      if (runs.at(-1)?.outcome !== 'postponed') await journal.recordAttempt('postponed', error);
      return { action: 'postpone', waitMs: verdict.waitMs };
    }

    const { waitMs, dueAt } = worker.earlyRetries.plan(job, verdict, runs, job.attempt === settings.retries);
    await journal.recordAttempt('retried', error, dueAt);
    const text = `attempt ${job.attempt} failed; retrying in ${formatDuration(waitMs)}`;
    worker.log('retries', job, text, { attempt: job.attempt, delayMs: waitMs });
    return { action: 'retry', waitMs, error };
  }

  private async fail(error: unknown, unsettled: NotedEffect[] = []): Promise<RunEnd> {
    const nested = unsettled.find(({ kind }) => kind !== 'method');
    if (nested) {
      const fact = nested.state === 'done' ? 'has succeeded, and no step has its result' : 'may have had its effect';
      const advice = 'To allow it, say idempotent: true on a step or a job that checks before it acts';
      const text = `is not retried, since ${nested.name}, which is not idempotent, ${fact}. ${advice}`;
      this.worker.log('effects', this.job, text, { nested: nested.name });
    }
    const uncertain = unsettled.length > 0;
    await this.journal.recordAttempt(uncertain ? 'uncertain' : 'failed', error);
    return { action: 'fail', error, uncertain, inRunContext: this.inRunContext };
  }
}
