/** How long a store may stay silent before it counts as down. */
export const PATIENCE_MS = 5000;

/**
 * Silence is counted in ticks of a timer, and not read from a clock. While our own event loop is stalled no answer
 * can be heard, and then only one tick passes however long the stall is.
 */
export const TICK_MS = 250;

export function noAnswer(waitedMs: number): DOMException {
  return new DOMException(`No answer for ${waitedMs / 1000} s`, 'TimeoutError');
}
