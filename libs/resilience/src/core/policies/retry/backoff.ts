import { callSafely } from '../../call-safely.js';
import type { WorstCase } from '../../engine/description.js';
import type { RetrySettings } from './retry.options.js';

const LONGEST_RETRY_AFTER = 60_000;
/** In the worst case, each retry past this many counts with the wait of the last. */
const RETRIES_SUMMED = 100;

export interface BackoffSettings {
  readonly delay: number;
  readonly multiplier: number;
  readonly maxDelay?: number | undefined;
  /** Milliseconds, or a share such as `20%`. */
  readonly jitter: number | string;
}

/** The wait before retry `retry` (from 0), given a draw from [0, 1). It rounds as Spring's does. */
export function backoff(settings: BackoffSettings, retry: number, draw: number): number {
  const { multiplier, jitter, maxDelay = Number.MAX_SAFE_INTEGER } = settings;
  const first = Math.min(settings.delay, maxDelay);
  let base = first;
  for (let step = 0; step < retry; step++) {
    const grown = Math.min(Math.floor(base * multiplier), maxDelay);
    if (grown <= base) break;
    base = grown;
  }

  // A share spreads the wait both ways.
  if (typeof jitter === 'string') {
    const spread = shareOf(base, jitter);
    return between(base - spread, Math.min(base + spread, maxDelay), draw);
  }

  // A jitter in milliseconds grows with the wait, and never makes it shorter than the first.
  const growth = first > 0 ? Math.floor(base / first) : 1;
  const spread = jitter * growth;
  return between(Math.max(base - spread, first), Math.min(base + spread, maxDelay), draw);
}

/** Spreads the callers that were all asked for one wait: never below it, and not past `latest` for the jitter's sake. */
export function spreadAbove(asked: number, jitter: BackoffSettings['jitter'], latest: number, draw: number): number {
  const spread = typeof jitter === 'string' ? shareOf(asked, jitter) : jitter;
  const most = Math.max(Math.min(asked + spread, latest), asked);
  return between(asked, most, draw);
}

/** The wait after an attempt, given the one that its error `asked` for. Undefined when that is too long. */
export function waitAfter(
  settings: RetrySettings,
  attempt: number,
  elapsed: number,
  asked?: number,
): number | undefined {
  const { maxDelay, maxDuration = Infinity, random = Math.random } = settings;
  if (asked !== undefined && asked > (maxDelay ?? LONGEST_RETRY_AFTER)) return undefined;

  const timeLeft = maxDuration - elapsed;
  const latest = Math.min(maxDelay ?? Infinity, timeLeft);
  const draw = callSafely(random, undefined) ?? 0;
  const askedWait = asked === undefined ? 0 : spreadAbove(asked, settings.jitter, latest, draw);
  const wait = Math.max(backoff(settings, attempt - 1, draw), askedWait);
  return wait <= timeLeft ? wait : undefined;
}

export function worstCaseOf(settings: RetrySettings, attempt: WorstCase): WorstCase {
  const { maxRetries, maxDuration = Infinity } = settings;
  // Any failure may carry a `Retry-After`.
  const asked = settings.maxDelay ?? spreadAbove(LONGEST_RETRY_AFTER, settings.jitter, Infinity, 1);
  const longestRetry = (retry: number): number => Math.max(backoff(settings, retry, 1), asked) + attempt.longest;

  const summed = Math.min(maxRetries, RETRIES_SUMMED);
  let total = attempt.longest;
  for (let retry = 0; retry < summed; retry++) total += longestRetry(retry);
  if (maxRetries > summed) total += (maxRetries - summed) * longestRetry(maxRetries - 1);
  return { ...attempt, attempts: maxRetries + 1, longest: Math.min(total, maxDuration + attempt.longest) };
}

function shareOf(wait: number, share: string): number {
  return Math.floor((wait * parseFloat(share)) / 100);
}

function between(least: number, most: number, draw: number): number {
  return least + Math.floor(draw * (most - least));
}
