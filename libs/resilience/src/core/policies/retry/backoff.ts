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

function shareOf(wait: number, share: string): number {
  return Math.floor((wait * parseFloat(share)) / 100);
}

function between(least: number, most: number, draw: number): number {
  return least + Math.floor(draw * (most - least));
}
