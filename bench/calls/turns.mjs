// Runs each case in a process of its own. They take turns in short slices, so that the machine's drift meets all alike.
import { fork } from 'node:child_process';

const WARM_UP_MS = 1000;
const SLICE_MS = 50;
const SLICES = 12;

function start(args) {
  const child = fork(new URL('scenarios.mjs', import.meta.url), args, { execArgv: ['--expose-gc', '--no-warnings'] });
  const died = new Promise((_, reject) => child.on('exit', () => reject(new Error(`${args.join(', ')} has failed.`))));
  const answer = () => Promise.race([new Promise((resolve) => child.once('message', resolve)), died]);
  const ready = answer();
  return { ready, runFor: (ms) => (child.send(ms), answer()), stop: () => child.kill() };
}

/** One figure for each case: what it has spent for each unit of work since its warm-up. */
export async function takeTurns(cases) {
  const runners = cases.map(start);
  const eachRunsFor = async (ms) => {
    const totals = [];
    for (const runner of runners) totals.push(await runner.runFor(ms));
    return totals;
  };
  try {
    const known = await Promise.all(runners.map((runner) => runner.ready));
    if (known.every(Number.isFinite)) return known;
    await eachRunsFor(WARM_UP_MS);
    const first = await eachRunsFor(SLICE_MS);
    let last;
    for (let slice = 0; slice < SLICES; slice++) last = await eachRunsFor(SLICE_MS);
    return last.map(({ cpu, units }, at) => (cpu - first[at].cpu) / (units - first[at].units));
  } finally {
    for (const runner of runners) runner.stop();
  }
}
