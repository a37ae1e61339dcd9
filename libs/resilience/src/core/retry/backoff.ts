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
  // A jitter in milliseconds grows with the wait and never shortens the first; a share spreads both ways.
  const isShare = typeof jitter === 'string';
  const spread = isShare
    ? Math.floor((base * parseFloat(jitter)) / 100)
    : jitter * (first > 0 ? Math.floor(base / first) : 1);
  const least = isShare ? base - spread : Math.max(base - spread, first);
  const most = Math.min(base + spread, maxDelay);
  return least + Math.floor(draw * (most - least));
}
