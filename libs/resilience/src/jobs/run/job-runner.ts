import { captureContext, detached } from '../../core/engine/scope.js';
import type { Classifiers } from '../../core/failure/classifier.js';
import { failureOf } from '../../core/failure/classify.js';
import { type NestedEffects, supervise, type Supervised } from '../../core/supervise.js';
import { JobFailedEvent } from '../../events/job-failed.event.js';
import type { JobHandler } from '../job-catalog.js';
import type { JobDefinition } from '../job-definition.js';
import type { JobOrigins } from '../job-origins.js';
import type { ClaimedJob, InContext, RunEnd } from '../job-store.js';
import type { EarlyRetries } from './early-retries.js';
import { attemptEntry, type HistoryEntry, noteEntry, sinceRequeue } from './history.js';
import type { JobLog } from './job-log.js';
import { type Lease, LEASE_LOST } from './lease.js';
import { Steps } from './steps.js';
import { judge, mustNotRunAgain, type Retry } from './verdict.js';

export interface RunnerOptions {
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
  readonly log: JobLog;
  readonly origins: JobOrigins;
  readonly earlyRetries?: EarlyRetries;
}

/** A run that did not return. */
interface UnfinishedRun {
  readonly job: ClaimedJob;
  readonly definition: JobDefinition;
  readonly error: unknown;
  readonly effects: NestedEffects;
}

/** Runs a job's method once, writes the history, and says what the store should do. Real and test stores share it. */
export class JobRunner {
  constructor(private readonly options: RunnerOptions) {}

  async run(job: ClaimedJob, handler: JobHandler, lease?: Lease): Promise<RunEnd> {
    const { definition } = handler;
    let working: Promise<string | undefined>;
    let steps: Steps | undefined;
    let inRunContext: InContext = (work) => work();
    const callMethod = (): typeof working => {
      inRunContext = keepContext();
      return handler.call(job.args);
    };
    const work = (): typeof working => {
      steps = Steps.open(job);
      working = this.options.origins.restore(job, callMethod);
      return working;
    };
    const running = supervise(work, { attempt: job.attempt });
    lease?.onEnd((reason) => running.abort(reason));

    let result: string | undefined;
    try {
      result = await running.result.finally(() => steps?.close());
    } catch (error) {
      if (lease?.isLost) void this.keepLateSuccess(job, working!, running);
      const run = { job, definition, error, effects: running.effects };
      const end = await inRunContext(() => (lease?.endedBy ? this.afterCutShort(run, lease) : this.afterFailure(run)));
      return end.action === 'fail' ? { ...end, inRunContext } : end;
    }
    if (lease?.isOverdue) await this.noteLateSuccess(job, result);
    return { action: 'complete', result };
  }

  /** A method that knows of its abort may return with its work half done. One that cannot know has done it all. */
  private async keepLateSuccess(
    job: ClaimedJob,
    working: Promise<string | undefined>,
    running: Supervised<unknown>,
  ): Promise<void> {
    try {
      const result = await working;
      if (!running.mayKnowOfAbort) await this.noteLateSuccess(job, result);
    } catch {
      // The method failed, or the worker has closed. The run stays interrupted.
    }
  }

  /** The job may be another worker's by now. No later claim must run it again. */
  private async noteLateSuccess(job: ClaimedJob, result: string | undefined): Promise<void> {
    this.options.log.outlastedLease(job);
    await job.leaveWord(noteEntry(job.attempt, 'succeeded', result));
  }

  /** A shutdown or a lost lease stopped the run. That spends no attempt. */
  private async afterCutShort(run: UnfinishedRun, lease: Lease): Promise<RunEnd> {
    const isUncertain = mustNotRunAgain(run.definition.settings, run.effects, true);
    if (!isUncertain) this.warnIfEffectRepeats(run);
    const end: RunEnd = isUncertain ? await this.stopAsUncertain(run) : { action: 'put-back', waitMs: 0 };
    if (lease.isLost) throw LEASE_LOST;
    return end;
  }

  private async afterFailure(run: UnfinishedRun): Promise<RunEnd> {
    const { job, definition, error, effects } = run;
    const { classifiers, giveUpAfter } = this.options;
    const { mayHaveHappened } = failureOf(error, classifiers);
    // Before the store is asked anything: were it down, the run would be forgotten and then repeated.
    if (mustNotRunAgain(definition.settings, effects, mayHaveHappened)) return this.stopAsUncertain(run);

    const history = sinceRequeue(await job.readHistory());
    const rules = { ...definition.settings, classifiers, giveUpAfter };
    const verdict = judge({ error, effects, attempt: job.attempt, postponedForMs: postponedFor(history) }, rules);
    if (verdict.outcome === 'postponed') return this.postpone(run, verdict.waitMs, history);
    if (verdict.outcome === 'retried') return this.retry(run, verdict, history);
    return fail(job, error);
  }

  private async postpone({ job, error }: UnfinishedRun, waitMs: number, history: HistoryEntry[]): Promise<RunEnd> {
    this.options.earlyRetries?.notePostponed(job, error);
    // A day behind an open circuit is one entry, not thousands.
    if (history.at(-1)?.outcome !== 'postponed') await job.record(attemptEntry(job.attempt, 'postponed', error));
    return { action: 'put-back', waitMs };
  }

  private async retry(run: UnfinishedRun, verdict: Retry, history: HistoryEntry[]): Promise<RunEnd> {
    const { job, definition, error } = run;
    // What an early retry skipped is waited now, and the last retry is never early: the job covers as many hours.
    const waitMs = verdict.waitMs + skippedWait(history);
    const nextIsLast = job.attempt === definition.settings.retries;
    const mayEndEarly = !nextIsLast && this.options.earlyRetries?.offer(job, waitMs, verdict.askedMs);
    const dueAt = mayEndEarly ? Date.now() + waitMs : undefined;

    await job.record({ ...attemptEntry(job.attempt, 'retried', error), dueAt });
    this.options.log.retrying(job, job.attempt, waitMs);
    this.warnIfEffectRepeats(run);
    return { action: 'retry', waitMs, error };
  }

  private stopAsUncertain({ job, error, effects }: UnfinishedRun): Promise<RunEnd> {
    const nested = effects.uncertain ?? effects.succeeded;
    if (nested !== undefined) this.options.log.stoppedByEffect(job, nested);
    return failAsUncertain(job, error);
  }

  private warnIfEffectRepeats({ definition, effects }: UnfinishedRun): void {
    if (effects.succeeded !== undefined) this.options.log.repeatsEffect(definition, effects.succeeded);
  }
}

/** So that the log's lines about a run have its trace and its tenant. They are no part of its attempt. */
function keepContext(): InContext {
  // Not `AsyncLocalStorage.snapshot()`, which on Node 20 costs a tenth of a quick job.
  const context = captureContext();
  return (work) => context.runInAsyncScope(() => detached(work));
}

export async function fail(job: ClaimedJob, error: unknown): Promise<RunEnd> {
  await job.record(attemptEntry(job.attempt, 'failed', error));
  return { action: 'fail', event: failedEvent(job, error), uncertain: false };
}

/** If the store does not take the failure, the next worker to claim the job finds the word, and does not run it. */
export async function failAsUncertain(job: ClaimedJob, error: unknown): Promise<RunEnd> {
  await job.leaveWord(attemptEntry(job.attempt, 'uncertain', error));
  return { action: 'fail', event: failedEvent(job, error), uncertain: true };
}

function failedEvent({ id, type, args, attempt }: ClaimedJob, error: unknown): JobFailedEvent {
  return new JobFailedEvent(id, type, JSON.parse(args), error, attempt);
}

function postponedFor(history: HistoryEntry[]): number {
  const first = history.find(({ outcome }) => outcome === 'postponed');
  return first ? Date.now() - first.at.getTime() : 0;
}

function skippedWait(history: HistoryEntry[]): number {
  const dueAt = history.findLast(({ outcome }) => outcome === 'retried')?.dueAt ?? 0;
  return Math.max(dueAt - Date.now(), 0);
}
