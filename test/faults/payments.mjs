// Payments through real kills. Those left uncertain are settled from the provider's records, as the runbook says.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { spawnInstance } from './instance.mjs';
import { STORES } from './stores.mjs';

const BATCH = 50;
const ANSWER_AFTER_MS = 10;
const TIME_LIMIT_MS = 300_000;

/** A provider and a ledger that take no idempotency key, and keep a record of every request. */
async function startProvider(onRequest) {
  const records = new Map();
  const recordsOf = (action, id) => records.get(`/${action}/${id}`) ?? [];

  async function answer(request, response) {
    const body = await text(request);
    records.set(request.url, [...(records.get(request.url) ?? []), body]);
    onRequest();
    await sleep(ANSWER_AFTER_MS);
    response.end(receiptOf(...request.url.split('/').slice(1)));
  }

  const server = createServer((request, response) => void answer(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, recordsOf, close };
}

const receiptOf = (action, id) => `${action} of ${id}`;

/** Each batch of payments costs one instance its life. Resolves with how many of them needed a person. */
export async function runPayments(storeName, count) {
  const cleanups = [];
  const own = (thing, close = () => thing.close()) => (cleanups.push(close), thing);
  try {
    const store = await STORES[storeName]({ own, fault: {} });
    return await payAll(store, own, count);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

async function payAll(store, own, count) {
  let countRequest = () => {};
  const provider = own(await startProvider(() => countRequest()));
  const jobs = { ...store.jobs, queue: 'payments', worker: { lease: '5s' } };

  async function startInstance() {
    const instance = spawnInstance({ jobs, providerUrl: provider.url }, { app: 'payments-app.mjs' });
    await own(instance, instance.kill).started;
    return instance;
  }

  const instances = await Promise.all(Array.from({ length: store.instances }, startInstance));
  const ids = Array.from({ length: count }, (_, index) => `payment-${index}`);
  let kills = 0;
  for (let first = 0; first < count; first += BATCH) {
    const victim = kills++ % instances.length;
    await instances[victim].ask('enqueue', ids.slice(first, first + BATCH));
    // At another point of the jobs' work each time. A batch that is already done needs no kill to wait for.
    let requestsLeft = 5 + ((kills * 7) % 30);
    const reached = new Promise((resolve) => (countRequest = () => --requestsLeft === 0 && resolve()));
    await Promise.race([reached, sleep(3000)]);
    await instances[victim].kill();
    instances[victim] = await startInstance();
  }

  const settled = await settleAll(instances[0], provider, ids);
  for (const id of ids) {
    assert.equal(provider.recordsOf('charge', id).length, 1, `The charges of ${id}`);
    assert.deepEqual(provider.recordsOf('book', id), [receiptOf('charge', id)], `The bookings of ${id}`);
  }
  return { kills, ...settled };
}

async function settleAll({ ask }, provider, ids) {
  const deadline = performance.now() + TIME_LIMIT_MS;
  const counts = { resolved: 0, requeued: 0 };
  let unfinished = ids;
  while (unfinished.length > 0) {
    assert(performance.now() < deadline, `${unfinished.length} payments did not end, such as ${unfinished[0]}`);
    const found = await ask('get', unfinished);
    for (const { id, run, uncertain, unsettled, history } of found.filter(({ state }) => state === 'failed')) {
      assert(uncertain, `${id} failed: ${history.at(-1).error}`);
      const [{ step }] = unsettled;
      const didHappen = provider.recordsOf(step, id).length > 0;
      if (didHappen) await ask('resolve', id, { step, result: receiptOf(step, id), run });
      else await ask('requeue', id, { run });
      counts[didHappen ? 'resolved' : 'requeued']++;
    }
    unfinished = found.filter(({ state }) => state !== 'succeeded').map(({ id }) => id);
    await sleep(500);
  }
  return counts;
}
