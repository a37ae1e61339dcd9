// Sends payments through gateway → payments → ledger under one fault after another, and compares the ledger's
// entries with what each customer was told.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { eventually, freePort } from '../../test/support/servers.mjs';

const ROLES = ['gateway', 'payments', 'ledger'];
/** A steady 50 payments a second, which is well within what the chain can do. */
const INTERVAL_MS = 20;
const LONGEST_WAIT_MS = 60_000;

/** Each sends its payments, and gives the promises of their outcomes. */
const FAULTS = {
  none: (chain, payments) => chain.sendSteadily(payments),

  'lost replies'(chain, payments) {
    payments.forEach((payment, n) => (payment.losesReplyOf = ['payments', 'ledger'][n % 4]));
    return chain.sendSteadily(payments);
  },

  overload: (chain, payments) => Promise.all(payments.map((payment) => chain.pay(payment))),

  async 'kill -9 of payments'(chain, payments) {
    const sending = chain.sendSteadily(payments);
    const victim = payments[Math.floor(payments.length / 4)];
    // The ledger has booked this one, and has not yet said so.
    while (!victim.told && !(await chain.entries()).has(victim.id)) await sleep(2);
    await chain.kill('payments');
    await Promise.all([sending, chain.start('payments')]);
  },

  async 'ledger down'(chain, payments) {
    await chain.kill('ledger');
    await chain.sendSteadily(payments);
  },
};

class Chain {
  processes = new Map();
  payments = new Map();

  constructor(settings, ports, database) {
    Object.assign(this, { settings, ports, database });
  }

  urlOf(role) {
    return `http://127.0.0.1:${this.ports[role]}`;
  }

  async start(role) {
    const next = ROLES[ROLES.indexOf(role) + 1];
    const settings = { ...this.settings, role, port: this.ports[role], nextUrl: next && this.urlOf(next) };
    const child = fork(new URL('service.mjs', import.meta.url), [JSON.stringify(settings)], { execArgv: [] });
    this.processes.set(role, child);
    child.on('message', (message) => message.id && this.noteCall(message));
    await eventually(async () => (await fetch(`${this.urlOf(role)}/health/ready`)).ok, LONGEST_WAIT_MS);
  }

  async kill(role) {
    const child = this.processes.get(role);
    this.processes.delete(role);
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }

  noteCall({ role, id, isRetryForNobody }) {
    const payment = this.payments.get(id);
    if (isRetryForNobody) payment.retriesForNobody++;
    if (role !== 'payments') return;
    payment.calls++;
    if (payment.told === 'nothing') payment.lateCalls++;
  }

  async sendSteadily(payments) {
    await Promise.all(payments.map((payment, n) => sleep(n * INTERVAL_MS).then(() => this.pay(payment))));
  }

  async pay(payment) {
    const { id, losesReplyOf, customer } = payment;
    const patience = customer === 'waits' ? LONGEST_WAIT_MS : 1.5 * this.settings.retryDelay;
    const deadline = customer === 'sends a deadline' ? { 'x-request-timeout-ms': String(patience) } : {};
    this.payments.set(id, payment);
    try {
      const response = await fetch(this.urlOf('gateway'), {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...deadline },
        body: JSON.stringify({ id, losesReplyOf }),
        signal: AbortSignal.timeout(patience),
      });
      const answer = await response.json();
      payment.told = response.headers.get('x-request-handled') === 'no' ? 'not paid' : answer.told;
    } catch (error) {
      if (error.name !== 'TimeoutError') throw error;
      payment.told = 'nothing';
    }
  }

  /** Waits until no service works for a customer who has left. */
  async drain() {
    for (const child of this.processes.values()) {
      const isIdle = async () => (child.send('running?'), (await once(child, 'message'))[0].running === 0);
      await eventually(isIdle, LONGEST_WAIT_MS);
    }
  }

  async entries() {
    const { rows } = await this.database.query('SELECT id, count(*)::int FROM entries GROUP BY id');
    return new Map(rows.map(({ id, count }) => [id, count]));
  }
}

function newPayment(id, n) {
  const customer = ['waits', 'sends a deadline', 'hangs up'][n % 3];
  return { id, customer, told: undefined, calls: 0, lateCalls: 0, retriesForNobody: 0 };
}

function tally(payments, entries) {
  const sum = (figure) => payments.reduce((total, payment) => total + Number(figure(payment)), 0);
  return {
    calls: sum(({ calls }) => calls),
    mostCalls: Math.max(...payments.map(({ calls }) => calls)),
    lateCalls: sum(({ lateCalls }) => lateCalls),
    retriesForNobody: sum(({ retriesForNobody }) => retriesForNobody),
    doubled: sum(({ id }) => entries.get(id) > 1),
    lost: sum(({ id, told }) => told === 'paid' && !entries.has(id)),
    misreported: sum(({ id, told }) => told === 'not paid' && entries.has(id)),
    paid: sum(({ told }) => told === 'paid'),
    notPaid: sum(({ told }) => told === 'not paid'),
    unknown: sum(({ told }) => told === 'unknown'),
    left: sum(({ told }) => told === 'nothing'),
  };
}

/** The figures of each fault. `isOn` turns on both `resilience.propagation` and the `@Idempotent` of payments. */
export async function runChain({ isOn, storeUrl, payments: total, retryDelay }) {
  const ports = {};
  for (const role of ROLES) ports[role] = await freePort();
  const database = await new pg.Client(storeUrl).connect();
  const chain = new Chain({ isOn, storeUrl, retryDelay }, ports, database);
  const length = total / Object.keys(FAULTS).length;
  try {
    await database.query('DROP TABLE IF EXISTS entries; CREATE TABLE entries (id text)');
    await Promise.all(ROLES.map((role) => chain.start(role)));
    const figures = {};
    for (const [fault, send] of Object.entries(FAULTS)) {
      const payments = Array.from({ length }, (_, n) => newPayment(`${fault} ${n}`, n));
      await send(chain, payments);
      await chain.drain();
      figures[fault] = tally(payments, await chain.entries());
    }
    return figures;
  } finally {
    await Promise.all([...chain.processes.keys()].map((role) => chain.kill(role)));
    await database.end();
  }
}

export function keepsPromises({ mostCalls, retriesForNobody, doubled, lost, misreported }) {
  return mostCalls <= 4 && retriesForNobody + doubled + lost + misreported === 0;
}
