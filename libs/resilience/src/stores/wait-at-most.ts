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
