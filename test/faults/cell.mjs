// One cell of the matrix: a service under steady traffic, one fault of its store, and the promises that must hold.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, LONG_WAIT_MS } from '../support/servers.mjs';
import { spawnInstance } from './instance.mjs';
import { STORES } from './stores.mjs';

const RESUME_WITHIN_MS = 30_000;
const ENQUEUE_EVERY_MS = 200;
const SCRAPE_EVERY_MS = 1000;
/** Longer than the time between enqueues, so that the fault always finds jobs running. */
const USUAL_JOB = { takesMs: 700 };
/** Enqueues and scrapes reach us by different routes, so their order is known only this closely. */
const SLACK_MS = 1000;
/** Of one line in an instance's log. */
const MOST_REPEATS = 6;

/** Resolves with what it measured, or rejects with the promise that was broken. */
export async function runCell(fault, storeName) {
  const cell = new Cell(fault);
  try {
    await cell.start(STORES[storeName]);
    return await cell.run();
  } catch (error) {
    const logs = cell.instances.flatMap(({ logs }) => logs.filter((line) => /job|store/i.test(line)).slice(-8));
    throw new Error([error.message, ...logs].join('\n  '), { cause: error });
  } finally {
    await cell.close();
  }
}

class Cell {
  instances = [];
  /** How often each job ran to its end. */
  successes = new Map();
  acknowledged = new Set();
  enqueues = [];
  scrapes = [];
  #cleanups = [];
  #isWatching = true;
  #ids = 0;

  constructor(fault) {
    this.fault = fault;
  }

  /** Takes a server, a proxy or a client, to be closed with the cell. */
  own(thing, close = () => thing.close()) {
    this.#cleanups.push(close);
    return thing;
  }

  newId() {
    return `job-${++this.#ids}`;
  }

  async start(startStore) {
    this.store = await startStore(this);
    const { jobs, jobConnection, launcher, instances } = this.store;
    const onSuccess = (id) => this.successes.set(id, (this.successes.get(id) ?? 0) + 1);
    for (const own of this.fault.instances ?? Array.from({ length: instances }, () => ({}))) {
      const instance = spawnInstance(
        { jobs: { queue: 'faults', ...jobs }, jobConnection, ...own },
        { launcher, onSuccess },
      );
      this.instances.push(this.own(instance, instance.kill));
    }
    await Promise.all(this.instances.map(({ started }) => started));
    for (const { scrape } of this.instances) await eventually(async () => (await scrape()).up === 1, LONG_WAIT_MS);
  }

  async run() {
    const traffic = this.#keepEnqueueing();
    const watching = this.instances.map((instance) => this.#keepScraping(instance));
    await eventually(() => this.successes.size >= 3, LONG_WAIT_MS);

    const began = performance.now();
    await this.fault.inflict({ ...this.store, cell: this });
    const healed = performance.now();
    const timeLeft = () => healed + RESUME_WITHIN_MS - performance.now();

    const hasResumed = () => this.enqueues.some(({ id, sentAt }) => sentAt > healed && this.successes.has(id));
    await eventually(() => assert(hasResumed(), 'Work did not resume within 30 s'), timeLeft());
    const resumedMs = performance.now() - healed;
    this.#isWatching = false;
    await Promise.all([traffic, ...watching]);

    await eventually(() => this.#checkNoneLost(), timeLeft());
    await eventually(() => this.#checkGaugesAtRest(), Math.max(timeLeft(), 10_000));
    this.#checkNoneRanAgain();
    this.#checkEnqueues();
    this.#checkGaugesMeanwhile(began, healed);
    await this.#checkOutagesCounted();
    this.#checkLog();
    return { resumedMs, jobs: this.acknowledged.size };
  }

  async close() {
    this.#isWatching = false;
    for (const cleanup of this.#cleanups.reverse()) await cleanup();
  }

  /** The first instance takes all enqueues, so the others must learn of a fault by themselves. */
  async enqueue(job = this.fault.job ?? USUAL_JOB) {
    const enqueue = { id: this.newId(), sentAt: performance.now() };
    this.enqueues.push(enqueue);
    try {
      await this.instances[0].ask('enqueue', enqueue.id, job);
      this.acknowledged.add(enqueue.id);
    } catch (error) {
      enqueue.error = error;
    }
    enqueue.settledAt = performance.now();
  }

  async #keepEnqueueing() {
    const enqueues = [];
    while (this.#isWatching) {
      enqueues.push(this.enqueue());
      await sleep(this.fault.enqueueEveryMs ?? ENQUEUE_EVERY_MS);
    }
    await Promise.all(enqueues);
  }

  async #keepScraping(instance) {
    while (this.#isWatching) {
      const sentAt = performance.now();
      const gauges = await instance.scrape().catch((error) => ({ error }));
      this.scrapes.push({ instance, sentAt, settledAt: performance.now(), ...gauges });
      await sleep(SCRAPE_EVERY_MS);
    }
  }

  #checkNoneLost() {
    const lost = [...this.acknowledged].filter((id) => !this.successes.has(id));
    assert(lost.length === 0, `${lost.length} acknowledged jobs had not run after 30 s`);
  }

  /** With no job left waiting or running, none can still run again. */
  async #checkGaugesAtRest() {
    for (const { scrape } of this.instances) {
      const { clockOffset: _offset, outages: _outages, ...gauges } = await scrape();
      const atRest = { up: 1, age: 0, waiting: 0, delayed: 0, running: 0, failed: 0, succeeded: this.successes.size };
      assert.deepEqual(gauges, atRest);
    }
  }

  #checkNoneRanAgain() {
    const repeated = [...this.successes.values()].filter((count) => count > 1);
    assert(repeated.length === 0, `${repeated.length} jobs that had succeeded ran again`);
  }

  #checkEnqueues() {
    const errors = this.enqueues.flatMap(({ error }) => error ?? []);
    const unexpected = errors.find(({ name }) => this.fault.storeIsWell || name !== 'JobStoreUnavailableError');
    assert(!unexpected, `An enqueue failed: ${unexpected}`);
    assert(errors.length > 0 || !this.fault.lasts, 'No enqueue failed, so the fault did not take hold');
  }

  #checkGaugesMeanwhile(began, healed) {
    const unanswered = this.scrapes.find(({ error }) => error);
    assert(!unanswered, `A scrape failed: ${unanswered?.error.cause ?? unanswered?.error}`);

    const lie = this.scrapes.find((scrape) => scrape.up === 1 && this.#wasRefusingJobs(scrape));
    assert(!lie, 'store_up was 1 while enqueues failed');
    if (this.fault.storeIsWell)
      assert(
        this.scrapes.every(({ up }) => up === 1),
        'store_up was 0 with the store well',
      );
    if (!this.fault.lasts) return;

    const during = this.scrapes.filter(({ sentAt, settledAt }) => sentAt > began && settledAt < healed);
    for (const instance of this.instances) {
      const last = during.findLast((scrape) => scrape.instance === instance);
      assert.equal(last?.up, 0, 'store_up was not 0 by the end of the outage');
    }
  }

  /** Whether an enqueue had just failed on this instance, and none succeeded around the time of the scrape. */
  #wasRefusingJobs({ instance, sentAt, settledAt }) {
    if (instance !== this.instances[0]) return false;
    const around = this.enqueues.filter(
      (one) => one.settledAt > sentAt - 3 * SLACK_MS && one.sentAt < settledAt + SLACK_MS,
    );
    return around.some((one) => one.settledAt < sentAt - SLACK_MS) && around.every(({ error }) => error);
  }

  async #checkOutagesCounted() {
    const { outages } = await this.instances[0].scrape();
    const anyFailed = this.enqueues.some(({ error }) => error);
    if (anyFailed) assert(outages > 0, 'Enqueues failed, and no outage was counted');
    if (this.fault.storeIsWell) assert(outages === 0, 'An outage was counted with the store well');
  }

  #checkLog() {
    const log = this.instances.flatMap(({ logs }) => logs).join('\n');
    for (const pattern of this.fault.logs ?? []) assert(pattern.test(log), `Nothing like ${pattern} was logged`);
    for (const { logs } of this.instances) {
      const flood = logs.find((line) => logs.filter((other) => other === line).length > MOST_REPEATS);
      assert(!flood, `The log was flooded with: ${flood}`);
    }
  }
}
