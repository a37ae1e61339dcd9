import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../median.mjs';
import { startServerProcess } from './server-process.mjs';

const SCRAPES = 10;

/** In milliseconds: how long a scrape takes, and the longest that the server's event loop stood still in any of them. */
export async function measureScrapes() {
  const { url, ask: longestBlock, stop } = await startServerProcess('scrape-server.mjs');
  const times = [];
  try {
    await sleep(500);
    await longestBlock();
    while (times.length < SCRAPES) {
      await sleep(100);
      const start = performance.now();
      await (await fetch(`${url}/metrics`)).text();
      times.push(performance.now() - start);
    }
    return [median(times), await longestBlock()];
  } finally {
    stop();
  }
}
