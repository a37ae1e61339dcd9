// What a guarded call costs, beside the peers. `npm run bench -- peers refusal` runs only those parts.
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { measureRoutes } from './calls/routes.mjs';

const RUNS = Number(process.env.BENCH_RUNS ?? 5);
const PEERS = ['cockatiel', 'cockatiel, tuned', 'opossum + p-retry'];
const TARGETS = process.versions.node.startsWith('20.') ? [18, 12, 7] : [12, 5, 2.5];
const SCENARIOS = fileURLToPath(new URL('calls/scenarios.mjs', import.meta.url));

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median figure of each case. The cases take turns, so that the machine's drift meets all alike. */
function measure(...cases) {
  const run = (args) => Number(execFileSync(process.execPath, ['--expose-gc', '--no-warnings', SCENARIOS, ...args]));
  const rounds = Array.from({ length: RUNS }, () => cases.map(run));
  return cases.map((_, index) => median(rounds.map((round) => round[index])));
}

function row(label, figure, unit, ratio, { atLeast, atMost } = {}) {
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

function againstPeers(scenario, peers, targets, variant = [], unit = 'ns') {
  const [ours, ...theirs] = measure(...['ours', ...peers].map((contender) => [scenario, contender, ...variant]));
  row(`ours ${variant.join('')}`, ours, unit);
  peers.forEach((peer, at) => row(peer, theirs[at], unit, theirs[at] / ours, { atLeast: targets[at] }));
}

function growth(scenario, sizes, label, atMost) {
  const [small, large] = measure(...sizes.map((size) => [scenario, 'ours', String(size)]));
  row(`${label} ${sizes[0]}`, small, 'ns');
  row(`${label} ${sizes[1]}`, large, 'ns', large / small, { atMost });
}

const PARTS = {
  peers: ['Retry, limit, breaker and time limit around a no-op', () => againstPeers('call', PEERS, TARGETS)],
  signal: ['The same, when the work reads its signal', () => againstPeers('signal', PEERS, [1, 1, 1])],
  alone: [
    'Each policy alone',
    () => {
      againstPeers('call', [PEERS[0], PEERS[2]], [], ['retry']);
      againstPeers('call', [PEERS[0]], [], ['limit']);
      againstPeers('call', [PEERS[0], PEERS[2]], [], ['breaker']);
      againstPeers('call', [PEERS[0], PEERS[1]], [], ['time']);
    },
  ],
  decorated: [
    'A decorated method in a booted app, metrics on',
    () => {
      const [core, decorated] = measure(['call', 'ours beside Nest'], ['call', 'decorated']);
      row('createPipeline', core, 'ns');
      row('decorators', decorated, 'ns', decorated / core, { atMost: 1.2 });
    },
  ],
  refusal: ['A refusal by an open circuit', () => againstPeers('refusal', [PEERS[0], PEERS[2]], [4, 4])],
  queue: [
    'The queue (a fifth either way is noise)',
    () => {
      const [ours, peer] = measure(['queuedBytes', 'ours'], ['queuedBytes', PEERS[0]]);
      row('a queued caller, of 800 allowed', ours, 'bytes', ours / 800, { atMost: 1 });
      row('a queued caller in cockatiel', peer, 'bytes');
      growth('throughQueue', [1000, 100_000], 'a call, queued behind', 1.2);
      growth('abortInQueue', [1000, 100_000], 'an abort, queued behind', 1.2);
    },
  ],
  routes: [
    "Requests for each second of the server's CPU time, on Express",
    async () => {
      const rates = await measureRoutes();
      const share = (route) => median(rates[route].map((rate, round) => rate / rates.unguarded[round]));
      row('unguarded', median(rates.unguarded), '/s');
      row('calls a fully guarded method', median(rates.decorated), '/s', share('decorated'), { atLeast: 0.95 });
      row('route retry and route limit', median(rates.intercepted), '/s', share('intercepted'));
    },
  ],
  scrape: ['A scrape (a fifth over ten is noise)', () => growth('scrape', [100, 1000], 'guarded methods:', 12)],
  context: [
    'Any await in the process',
    () => {
      const [before, after] = measure(['plainAwait', 'ours', 'before'], ['plainAwait', 'ours', 'after']);
      row('before the first guarded call', before, 'ns');
      row('after it', after, 'ns', after / before);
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
