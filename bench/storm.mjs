// Simulates one outage under three retry settings, with the real policy on a manual clock, and draws the load.
// The clients are callers of one service, so they share its policy and its budget. The dependency's capacity is not modelled.
import { writeFileSync } from 'node:fs';
import { RetryPolicy } from 'nestjs-resilience-starter/core';
import { ManualClock } from 'nestjs-resilience-starter/testing';

const CLIENTS = 1000;
const CALL_EVERY = 2000;
/** The dependency hangs, then crashes and drops every call at once, then refuses calls until it is back. */
const OUTAGE = { hangs: 10_000, crashes: 12_000, back: 20_000 };
const END = 25_000;
const STEP = 100;
const NORMAL = (CLIENTS * 1000) / CALL_EVERY;
const CHART = 'docs/retry-storm.svg';

const RETRY = { maxRetries: 5, delay: '1s' };
const SETTINGS = {
  'Fixed delay': RETRY,
  Jitter: { ...RETRY, jitter: '50%' },
  'Jitter and a budget': { ...RETRY, jitter: '50%', budget: { ratio: 0.2, minPerSecond: 10 } },
};

/** Seeded, so that every run draws the same chart. */
function seededRandom(seed) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

async function simulate(options) {
  const clock = new ManualClock();
  const retry = new RetryPolicy({ ...options, clock, random: seededRandom(1) });
  const arrivals = Array(END / STEP).fill(0);
  const crash = new Promise((resolve) => clock.setTimer(resolve, OUTAGE.crashes));
  const figures = { requests: 0, calls: 0, failed: 0 };

  async function dependency() {
    const now = clock.now();
    figures.calls++;
    if (now < END) arrivals[Math.floor(now / STEP)]++;
    if (now < OUTAGE.hangs || now >= OUTAGE.back) return;
    await crash;
    throw new Error('The dependency is down.');
  }
  function client() {
    figures.requests++;
    retry.execute(dependency).catch(() => figures.failed++);
    if (clock.now() + CALL_EVERY < END) clock.setTimer(client, CALL_EVERY);
  }

  for (let n = 0; n < CLIENTS; n++) clock.setTimer(client, (n * CALL_EVERY) / CLIENTS);
  await clock.advance(2 * END);
  const load = arrivals.map((count) => (count * 1000) / STEP);
  return { ...figures, load, peak: Math.max(...load) };
}

const number = (value) => value.toLocaleString('en-US');

function draw(results) {
  const [width, left, right, top, height, gap] = [760, 64, 24, 96, 130, 44];
  const [from, tick] = [5000, 5000];
  const most = Math.ceil(Math.max(...results.map(({ peak }) => peak)) / tick) * tick;
  const x = (ms) => +(left + ((ms - from) / (END - from)) * (width - left - right)).toFixed(1);
  const text = (atX, atY, words, more = '') => `<text x="${atX}" y="${atY}" ${more}>${words}</text>`;
  const multiples = (step, last) => Array.from({ length: last / step + 1 }, (_, n) => n * step);

  const panels = results.flatMap(({ title, load, peak, calls, failed }, index) => {
    const base = top + index * (height + gap) + height;
    const y = (rate) => +(base - (rate / most) * height).toFixed(1);
    const steps = load.slice(from / STEP).map((rate, n) => `V${y(rate)}H${x(from + (n + 1) * STEP)}`);
    const summary = `peak ${number(peak)}/s, ${number(calls)} calls in all, ${number(failed)} requests failed`;
    return [
      `<rect x="${x(OUTAGE.hangs)}" y="${y(most)}" width="${x(OUTAGE.back) - x(OUTAGE.hangs)}" height="${height}" fill="#fdf0ed"/>`,
      ...multiples(tick, most).flatMap((rate) => [
        `<path d="M${left} ${y(rate)}H${x(END)}" stroke="#d8dee4"/>`,
        text(left - 8, y(rate) + 4, number(rate), 'text-anchor="end"'),
      ]),
      `<path d="M${left} ${base}${steps.join('')}V${base}Z" fill="#2166ac"/>`,
      text(left, y(most) - 10, title, 'font-weight="bold" font-size="14" fill="#1f2328"'),
      text(x(END), y(most) - 10, summary, 'text-anchor="end"'),
      ...(index === 0 ? [text(x(OUTAGE.hangs) + 6, y(most) + 16, 'outage', 'fill="#b2182b"')] : []),
    ];
  });
  const bottom = top + results.length * (height + gap) - gap;
  const heading = `Calls a second that reach a dependency, through a ${(OUTAGE.back - OUTAGE.hangs) / 1000} s outage`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 36}" width="${width}" role="img" font-family="sans-serif" font-size="12" fill="#57606a">`,
    `<title>${heading}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(left, 28, heading, 'font-weight="bold" font-size="16" fill="#1f2328"'),
    text(
      left,
      48,
      `Simulated: ${number(CLIENTS)} clients make ${NORMAL} requests a second, with ${RETRY.maxRetries} retries ${RETRY.delay} apart. Each bar is ${STEP} ms.`,
    ),
    ...panels,
    ...multiples(5000, END - from).map((ms) =>
      text(x(from + ms), bottom + 20, `${(from + ms) / 1000} s`, 'text-anchor="middle"'),
    ),
    '</svg>\n',
  ].join('\n');
}

const results = [];
for (const [title, options] of Object.entries(SETTINGS)) results.push({ title, ...(await simulate(options)) });
writeFileSync(new URL(`../${CHART}`, import.meta.url), draw(results));
console.table(
  Object.fromEntries(
    results.map(({ title, peak, load, requests, calls, failed }) => [
      title,
      {
        'peak calls/s': peak,
        'peak once back': Math.max(...load.slice(OUTAGE.back / STEP)),
        requests,
        calls,
        'requests failed': failed,
      },
    ]),
  ),
);
console.log(`The usual load is ${NORMAL} calls/s. The chart is in ${CHART}.`);
