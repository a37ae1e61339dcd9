/** How long a store may stay silent before it counts as down. */
export const STORE_TIMEOUT_MS = 5000;

/**
 * Silence is counted in ticks of a timer, and not read from a clock. While our own event loop is stalled no answer
 * can be heard, and then only one tick passes however long the stall is.
 */
export const TICK_MS = 250;

export function noAnswer(waitedMs: number): DOMException {
  return new DOMException(`No answer for ${waitedMs / 1000} s`, 'TimeoutError');
}

/** Gives undefined when `work` takes too long. A store that is down must not hold up a shutdown or a scrape. */
export async function waitAtMost<T>(work: Promise<T> | undefined, limitMs = 2000): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const limit = new Promise<undefined>((resolve) => (timer = setTimeout(() => resolve(undefined), limitMs)));
  try {
    return await Promise.race([work, limit]);
  } finally {
    clearTimeout(timer);
  }
}
