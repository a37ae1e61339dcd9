// What is offered in each row, what is measured, and what load shedding must show.
import { Client } from './client.mjs';
import { closedLoop, evenTimes, openLoop, randomTimes } from './load.mjs';

const OPEN_CONNECTIONS = 256;
const PROBE_EVERY_MS = 125;

/** Each path's share of the requests. */
const MIXES = {
  even: { '/work': 1 },
  uneven: { '/work': 0.99, '/report': 0.01 },
  mixed: { '/light': 0.6, '/work': 0.3, '/heavy': 0.1 },
};

const sum = (values) => values.reduce((total, value) => total + value, 0);
const having = (outcome, answers) => answers.filter((answer) => answer.outcome === outcome);
const rounded = (value, digits) => Number(value.toFixed(digits));
const percent = (outcome, answers) => rounded((100 * having(outcome, answers).length) / answers.length, 2);

function p99(answers) {
  const latencies = answers.map(({ latency }) => latency).sort((one, other) => one - other);
  return Math.round(latencies[Math.ceil(latencies.length * 0.99) - 1] ?? NaN);
}

/** Offers `times` to the paths of `mix`, and beside that whatever `others` holds, each request of it on a new connection. */
async function offer(service, { mix = MIXES.even, times, keepAlive = true, others = {} }) {
  const client = new Client(service.port, { keepAlive });
  const otherClient = new Client(service.port, { keepAlive: false });
  if (keepAlive) await client.open(OPEN_CONNECTIONS);
  const [answers, otherAnswers] = await Promise.all([
    openLoop(client, mix, times),
    openLoop(otherClient, { [others.path]: 1 }, others.times ?? []),
  ]);
  client.close();
  return { answers, otherAnswers };
}

/** Useful work is the cost of the answers that came in time while the load lasted, as a share of the server's time. */
async function steadyLoad({ service, costMs, durationMs }, { multiple, keepAlive, mix = MIXES.even, isRationed }) {
  const meanCostMs = sum(Object.entries(mix).map(([path, share]) => share * costMs[path]));
  const capacity = (isRationed ? 500 : 1000) / meanCostMs;
  const times = randomTimes(capacity * multiple, 0, durationMs);
  const others = { path: '/health/live', times: evenTimes(PROBE_EVERY_MS, durationMs) };
  const load = () => offer(service, { mix, times, keepAlive, others });
  const { answers, otherAnswers: probes, ranShare = 1 } = await (isRationed ? service.rationed(load) : load());
  const served = having('served', answers);
  const inTime = served.filter(({ endedAt }) => endedAt <= durationMs);
  return {
    useful: rounded(sum(inTime.map(({ path }) => costMs[path])) / (durationMs * ranShare), 2),
    'refused %': percent('refused', answers),
    'unanswered %': percent('unanswered', answers),
    'p99 ms': p99(served),
    'failed probes': probes.length - having('served', probes).length,
    probes: probes.length,
  };
}

const briefLoad = (run, point) => steadyLoad({ ...run, durationMs: run.durationMs / 2 }, point);

/** Beside its figures, the rate at which all of the loop's time would go to refusing, by what a refusal cost here. */
async function extremeLoad(run, point) {
  const figures = await steadyLoad(run, point);
  const holds = figures['unanswered %'] < 1 && figures.useful < 1;
  if (!holds) return figures;
  const { mostMegabytes } = await run.service.usage();
  const refusedMultiple = point.multiple - figures.useful;
  const allRefusing = Math.round(refusedMultiple / (1 - figures.useful));
  return { ...figures, 'only refusing at ×': allRefusing, 'peak MB': Math.round(mostMegabytes) };
}

async function belowCapacity(service, load) {
  const { answers } = await offer(service, load);
  return {
    requests: answers.length,
    refused: having('refused', answers).length,
    unanswered: having('unanswered', answers).length,
    'p99 ms': p99(having('served', answers)),
  };
}

function burst({ service, capacity }) {
  const allAtOnce = Array(Math.round(capacity * 0.2)).fill(300);
  return belowCapacity(service, { times: [...randomTimes(capacity * 0.3, 0, 1300), ...allAtOnce] });
}

function pause({ service, capacity }) {
  const others = { path: '/pause', times: [200] };
  return belowCapacity(service, { times: randomTimes(capacity * 0.3, 0, 1500), others });
}

async function recovery({ service, capacity }) {
  const [endsAt, watchedMs] = [1500, 2000];
  const times = [...randomTimes(capacity * 3, 0, endsAt), ...randomTimes(capacity * 0.5, endsAt, endsAt + watchedMs)];
  const { answers } = await offer(service, { times });
  const lastMs = (outcome) => Math.max(0, ...having(outcome, answers).map(({ endedAt }) => endedAt - endsAt));
  return {
    'last refusal, ms after': Math.round(lastMs('refused')),
    'last unanswered, ms after': Math.round(lastMs('unanswered')),
  };
}

/** The services take many short turns, so that drift meets all alike. The first is the one to compare with. */
export async function trivialRoute(services, durationMs) {
  const runs = services.map((service) => ({
    service,
    client: new Client(service.port),
    served: 0,
    seconds: 0,
    cpu: 0,
  }));
  const [warmUpRounds, rounds] = [10, Math.ceil(durationMs / 200)];
  for (let round = -warmUpRounds; round < rounds; round++) {
    for (const run of round % 2 ? runs : runs.toReversed()) {
      const before = await run.service.usage();
      const { served, seconds } = await closedLoop(run.client, '/trivial', { callers: 32, requests: 800 });
      if (round < 0) continue;
      run.cpu += (await run.service.usage()).cpuSeconds - before.cpuSeconds;
      run.served += served;
      run.seconds += seconds;
    }
  }
  for (const { client } of runs) client.close();

  const [base] = runs;
  return runs.map(({ served, seconds, cpu }) => ({
    'requests/s': Math.round(served / seconds),
    ratio: rounded(served / seconds / (base.served / base.seconds), 2),
    'ratio by CPU time': rounded(served / cpu / (base.served / base.cpu), 2),
  }));
}

/** A row that is also a point of the chart. */
function steadyRow(point, measure = steadyLoad) {
  const title = `${point.multiple}× capacity, ${point.keepAlive ? 'keep-alive' : 'new connections'}`;
  return { title, point, measure: (run) => measure(run, point) };
}

/** Chance matters more where costs are uneven, so these rows run for longer. */
function longRow(title, times, load) {
  const measure = (run) => steadyLoad({ ...run, durationMs: run.durationMs * times }, { keepAlive: true, ...load });
  return { title, measure };
}

const keepsWorking = {
  target: 'useful 0.9 or more, under 1% unanswered, no failed probe',
  isMet: (got) => got.useful >= 0.9 && got['unanswered %'] < 1 && got['failed probes'] === 0,
};
const survives = {
  target: 'useful 0.9 or more, under 1% unanswered, p99 under 500 ms, no failed probe',
  isMet: (got) => keepsWorking.isMet(got) && got['p99 ms'] < 500,
};
const noneRefused = { target: 'none refused', isMet: ({ refused, unanswered }) => refused + unanswered === 0 };

/** The gentle ones come first, so that one server lasts through them. */
export const ROWS = {
  trivial: {
    title: 'A trivial route, no overload',
    target: '0.95 or more of the requests a second without it',
    isMet: ({ ratio }) => ratio >= 0.95,
  },
  '0.7x': {
    ...steadyRow({ multiple: 0.7, keepAlive: true }),
    target: 'under 0.5% refused',
    isMet: (got) => got['refused %'] + got['unanswered %'] < 0.5,
  },
  '0.7x-new': steadyRow({ multiple: 0.7, keepAlive: false }, briefLoad),
  '0.7x-uneven': {
    ...longRow('0.7× capacity, and one request in 100 computes for 200 ms', 5, { multiple: 0.7, mix: MIXES.uneven }),
    target: 'under 1% refused',
    isMet: (got) => got['refused %'] < 1,
  },
  burst: { title: '0.3× capacity, and 200 ms of work at once', measure: burst, ...noneRefused },
  pause: { title: '0.3× capacity, and one pause of 500 ms', measure: pause, ...noneRefused },
  slow: {
    title: 'A dependency that takes 500 ms, with an idle CPU',
    measure: ({ service }) => belowCapacity(service, { mix: { '/slow': 1 }, times: randomTimes(400, 0, 1000) }),
    ...noneRefused,
  },
  recovery: {
    title: '3× capacity ends, and 0.5× goes on',
    measure: recovery,
    target: 'no refusal after 1 s',
    isMet: (got) => Object.values(got).every((ms) => ms <= 1000),
  },
  '3x': { ...steadyRow({ multiple: 3, keepAlive: true }), ...survives },
  '3x-new': { ...steadyRow({ multiple: 3, keepAlive: false }), ...survives },
  '3x-mixed': {
    ...longRow('3× capacity, on routes of 0.3, 4 and 30 ms', 2, { multiple: 3, mix: MIXES.mixed }),
    ...keepsWorking,
  },
  '3x-uneven': {
    ...longRow('3× capacity, and one request in 100 computes for 200 ms', 2, { multiple: 3, mix: MIXES.uneven }),
    ...keepsWorking,
  },
  '3x-rationed': {
    ...longRow('3× capacity, and the server is stopped for 50 ms in each 100', 2, { multiple: 3, isRationed: true }),
    ...keepsWorking,
  },
  '10x': steadyRow({ multiple: 10, keepAlive: true }, extremeLoad),
  '10x-new': steadyRow({ multiple: 10, keepAlive: false }, extremeLoad),
};
