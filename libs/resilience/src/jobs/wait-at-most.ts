/** Waits for `work`, but a store that is down must not hold up a shutdown or a scrape. */
export async function waitAtMost(work: Promise<unknown> | undefined, limitMs = 2000): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const limit = new Promise((resolve) => (timer = setTimeout(resolve, limitMs)));
  try {
    await Promise.race([work, limit]);
  } finally {
    clearTimeout(timer);
  }
}
