import { causes, propertyOf } from '../../core/failure/causes.js';
import { askClassifiers, type Classifiers } from '../../core/failure/classifier.js';
import { failureOf } from '../../core/failure/classify.js';
import { isListed, isSelected } from '../../core/failure/error-filter.js';
import type { Failure } from '../../core/failure/failure.js';
import { retryAfterOf } from '../../core/failure/retry-after.js';
import { isRefusedCredential, recognize } from '../../core/failure/shapes.js';
import { backoff, spreadAbove } from '../../core/policies/retry/backoff.js';
import type { JobSettings } from '../job-definition.js';

const SHORTEST_POSTPONEMENT_MS = 500;
/** A backlog is postponed all at once, and must not return as one wave, whatever its `jitter`. */
const LEAST_SPREAD_MS = 500;
const LONGEST_THROTTLED_WAIT_MS = 60_000;

/** A run whose method threw. */
interface FailedRun {
  readonly error: unknown;
  readonly attempt: number;
  /** Another run would repeat a request or a call that this one has made. */
  readonly hadEffect: boolean;
  /** How long ago the job was first postponed; 0 if it has not been since its last requeue. */
  readonly postponedForMs: number;
}

interface Rules extends JobSettings {
  readonly classifiers: Classifiers;
  readonly giveUpAfter: number;
}

export interface Retry {
  readonly outcome: 'retried';
  readonly waitMs: number;
  /** The part of the wait that a `Retry-After` asked for. */
  readonly askedMs: number;
}

type Verdict = Retry | { readonly outcome: 'postponed'; readonly waitMs: number } | { readonly outcome: 'failed' };

/** What becomes of a job whose method threw, and which may run again. */
export function judge(run: FailedRun, rules: Rules): Verdict {
  if (isListed(run.error, rules.excludes, rules.classifiers)) return { outcome: 'failed' };

  const failure = failureOf(run.error, rules.classifiers);
  const askedMs = retryAfterOf(run.error, rules.classifiers);
  if (wasTurnedAway(failure, askedMs) && !run.hadEffect) {
    return postpone(run, rules, askedMs ?? unstatedWait(failure, run, rules));
  }
  if (run.attempt > rules.retries || !isWorthRetrying(run.error, failure, rules)) return { outcome: 'failed' };

  const draw = Math.random();
  const spreadMs = askedMs ? spreadWithin(rules.giveUpAfter, askedMs, rules.jitter, draw) : 0;
  return { outcome: 'retried', waitMs: Math.max(backoff(rules, run.attempt - 1, draw), spreadMs), askedMs: spreadMs };
}

/** The call provably did nothing, and was told to come back later. */
function wasTurnedAway({ kind, mayHaveHappened }: Failure, askedMs: number | undefined): boolean {
  if (mayHaveHappened || kind === 'permanent') return false;
  return kind === 'refusal' || kind === 'throttled' || askedMs !== undefined;
}

/** A dependency that throttles without saying for how long is asked less often the longer that goes on. */
function unstatedWait({ kind }: Failure, run: FailedRun, rules: Rules): number {
  if (kind !== 'throttled') return rules.delay;
  return Math.max(rules.delay, Math.min(run.postponedForMs, LONGEST_THROTTLED_WAIT_MS));
}

function postpone(run: FailedRun, rules: Rules, askedMs: number): Verdict {
  const timeLeftMs = rules.giveUpAfter - run.postponedForMs;
  if (timeLeftMs <= 0) return { outcome: 'failed' };

  const leastMs = Math.max(askedMs, SHORTEST_POSTPONEMENT_MS);
  const draw = Math.random();
  const byJitter = spreadWithin(timeLeftMs, leastMs, rules.jitter, draw);
  const byLeastSpread = spreadWithin(timeLeftMs, leastMs, LEAST_SPREAD_MS, draw);
  return { outcome: 'postponed', waitMs: Math.max(byJitter, byLeastSpread) };
}

/** No dependency can ask for more than `limitMs`. A store takes whole milliseconds. */
function spreadWithin(limitMs: number, askedMs: number, jitter: Rules['jitter'], draw: number): number {
  return Math.ceil(spreadAbove(Math.min(askedMs, limitMs), jitter, limitMs, draw));
}

function isWorthRetrying(error: unknown, failure: Failure, { includes, classifiers }: Rules): boolean {
  // It could not be postponed, because something before the refusal may have had an effect.
  if (failure.kind === 'refusal') return true;
  if (!blamesCredential(error, classifiers)) return isSelected(error, { includes }, { classifiers });
  return !includes?.length || isListed(error, includes, classifiers);
}

/** A refused credential is permanent to a caller who waits, but gets mended within a job's hours. */
function blamesCredential(error: unknown, classifiers: Classifiers): boolean {
  for (const link of causes(error)) {
    if (propertyOf(askClassifiers(classifiers, link), 'permanent') === true) return false;
    if (recognize(link)) return isRefusedCredential(link);
  }
  return false;
}
