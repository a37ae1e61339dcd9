/** Waits for `work`, but a store that is down must not hold up a shutdown or a scrape. */
export async function briefly(work: Promise<unknown> | undefined, limitMs = 2000): Promise<void> {
  let timer;
  try {
    await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, limitMs)))]);
  } finally {
    clearTimeout(timer);
  }
}
