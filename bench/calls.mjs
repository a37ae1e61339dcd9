// What a guarded call costs, beside the peers. `npm run bench -- peers refusal` runs only those parts.
import { cpus } from 'node:os';
import { measureRoutes } from './calls/routes.mjs';
import { measureScrapes } from './calls/scrapes.mjs';
import { takeTurns } from './calls/turns.mjs';
import { median } from './median.mjs';

const RUNS = Number(process.env.BENCH_RUNS ?? 5);
const PEERS = ['cockatiel', 'cockatiel, tuned', 'opossum + p-retry'];
const TARGETS = process.versions.node.startsWith('20.') ? [] : [12, 5, 3];

async function runsOf(run) {
  const runs = [];
  while (runs.length < RUNS) runs.push(await run());
  return runs;
}

/** For each case, its median figure, and the median of its ratios to the first case. */
async function mediansOf(runAllCases) {
  const runs = await runsOf(runAllCases);
  return runs[0].map((_, at) => ({
    figure: median(runs.map((run) => run[at])),
    ratio: at === 0 ? undefined : median(runs.map((run) => run[at] / run[0])),
  }));
}

const measure = (...cases) => mediansOf(() => takeTurns(cases));

function row(label, { figure, ratio }, unit, { atLeast, atMost } = {}) {
  const met = ratio >= (atLeast ?? 0) && ratio <= (atMost ?? Infinity);
  const bound = atLeast ? `at least ${atLeast}` : atMost && `at most ${atMost}`;
  const cells = [
    label.padEnd(34),
    `${Math.round(figure).toLocaleString('en')} ${unit}`.padStart(16),
    (ratio === undefined ? '' : `${ratio.toFixed(2)}x`).padStart(8),
    bound ? `${met ? 'met' : 'MISSED'}: ${bound}` : '',
  ];
  console.log(`  ${cells.join('  ')}`.trimEnd());
}

async function againstPeers(scenario, peers, targets, variant = []) {
  const [ours, ...theirs] = await measure(...['ours', ...peers].map((contender) => [scenario, contender, ...variant]));
  row(`ours ${variant.join('')}`, ours, 'ns');
  peers.forEach((peer, at) => row(peer, theirs[at], 'ns', { atLeast: targets[at] }));
}

async function growth(scenario, sizes, label, atMost) {
  const results = await measure(...sizes.map((size) => [scenario, 'ours', String(size)]));
  results.forEach((result, at) => row(`${label} ${sizes[at]}`, result, 'ns', at === 1 ? { atMost } : {}));
}

const PARTS = {
  peers: ['Retry, limit, breaker and time limit around a no-op', () => againstPeers('call', PEERS, TARGETS)],
  signal: ['The same, when the work reads its signal', () => againstPeers('signal', PEERS, [1, 1, 1])],
  alone: [
    'Each policy alone',
    async () => {
      await againstPeers('call', [PEERS[0], PEERS[2]], [], ['retry']);
      await againstPeers('call', [PEERS[0]], [], ['limit']);
      await againstPeers('call', [PEERS[0], PEERS[2]], [], ['breaker']);
      await againstPeers('call', [PEERS[0], PEERS[1]], [], ['time']);
    },
  ],
  decorated: [
    'A decorated method in a booted app, metrics on',
    async () => {
      const [core, decorated] = await measure(['call', 'ours beside Nest'], ['call', 'decorated']);
      row('createPipeline', core, 'ns');
      row('decorators', decorated, 'ns', { atMost: 1.2 });
    },
  ],
  refusal: ['A refusal by an open circuit', () => againstPeers('refusal', [PEERS[0], PEERS[2]], [4, 4])],
  queue: [
    'The queue (a fifth either way is noise)',
    async () => {
      const [ours, peer] = await measure(['queuedBytes', 'ours'], ['queuedBytes', PEERS[0]]);
      row('a queued caller, of 800 allowed', { ...ours, ratio: ours.figure / 800 }, 'bytes', { atMost: 1 });
      row('a queued caller in cockatiel', peer, 'bytes');
      await growth('throughQueue', [1000, 100_000, 400_000], 'a call, queued behind', 1.2);
      await growth('abortInQueue', [1000, 100_000], 'an abort, queued behind', 1.2);
    },
  ],
  routes: [
    "Requests for each second of the server's CPU time, on Express",
    async () => {
      const runs = await runsOf(measureRoutes);
      const compare = (label, name, base, atLeast) => {
        const figure = median(runs.map((run) => run[name]));
        const ratio = base && median(runs.map((run) => run[name] / run[base]));
        row(label, { figure, ratio }, '/s', { atLeast });
      };
      compare('in an app without the library', 'bare');
      compare('with the library imported', 'imported', 'bare');
      compare('with propagation on', 'propagated', 'imported', TARGETS.length > 0 ? 0.9 : undefined);
      compare('beside routes that use policies', 'unguarded', 'bare');
      compare('calls a fully guarded method', 'decorated', 'unguarded', 0.95);
      compare('route retry and route limit', 'intercepted', 'unguarded', 0.9);
    },
  ],
  scrape: [
    'A scrape of 1,000 guarded methods',
    async () => {
      const [whole, block] = await mediansOf(measureScrapes);
      row('from request to answer', whole, 'ms');
      row('longest block, of 25 ms allowed', { ...block, ratio: block.figure / 25 }, 'ms', { atMost: 1 });
    },
  ],
  context: [
    'Any await in the process',
    async () => {
      const [before, after] = await measure(['plainAwait', 'ours', 'before'], ['plainAwait', 'ours', 'after']);
      row('before the first guarded call', before, 'ns');
      row('after it', after, 'ns');
    },
  ],
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = chosen.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) throw new Error(`${unknown} is no part of the benchmark. Choose from ${Object.keys(PARTS).join(', ')}.`);

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}; CPU time, medians of ${RUNS}`);
for (const name of chosen) {
  const [title, run] = PARTS[name];
  console.log(`\n${title}`);
  await run();
}
