// With the release's build, leaves lanes, steps, contexts, schedules and an uncertain job in one store.
import { eventually } from '../../support/servers.mjs';
import { decorate, fromRelease, startApp } from './release.mjs';

const { Job, Recurring, step } = fromRelease('nestjs-resilience-starter/jobs');

const hanging = new Set();
const ticks = [];

function meet(order, fault) {
  if (fault === undefined) return undefined;
  if (fault !== 'hang') throw Object.assign(new Error(`connect ${fault}`), { code: fault, syscall: 'connect' });
  hanging.add(order);
  return new Promise(() => {});
}

async function chargeAndSendReceipt(order, faults = {}) {
  const charge = await step('charge', async () => {
    if (faults.charge) throw Object.assign(new Error('socket hang up'), { code: faults.charge });
    return { chargeId: `ch-${order}` };
  });
  await step('receipt', () => meet(order, faults.receipt));
  return charge;
}

class Payments {
  async pay(order, faults) {
    return chargeAndSendReceipt(order, faults);
  }

  async place(order, faults) {
    return chargeAndSendReceipt(order, faults);
  }

  async settle() {}

  async fetchRates(tick) {
    ticks.push(tick);
  }
}

decorate(Payments, 'pay', Job({ queue: 'payments', idempotent: false, delay: '1h' }));
decorate(Payments, 'place', Job({ queue: 'orders' }));
decorate(Payments, 'settle', Recurring({ id: 'settlement', cron: '30 2 * * *', timeZone: 'Europe/London' }));
decorate(Payments, 'fetchRates', Recurring({ id: 'rates', every: '2s' }));

const settings = { queue: 'bank/payments', worker: { concurrency: 1 } };
const jobContext = { capture: () => 'tenant-7', restore: (_tenant, run) => run() };
const { ids, enqueue, reaches, crash } = await startApp(Payments, settings, { jobContext });

await enqueue('paid').pay('paid');
await enqueue('uncertain').pay('uncertain', { charge: 'ECONNRESET' });
await enqueue('charged').pay('charged', { receipt: 'ECONNREFUSED' });
await reaches('paid', 'succeeded');
await reaches('uncertain', 'failed', 1);
await reaches('charged', 'delayed', 1);

await eventually(() => ticks.length > 0);
const tick = `rates@${ticks[0]}`;
await reaches(tick, 'succeeded');
ids.push(tick);

await enqueue('order-cut-short').place('order-cut-short', { receipt: 'hang' });
await enqueue('payment-cut-short').pay('payment-cut-short', { receipt: 'hang' });
await eventually(() => hanging.size === 2);
await enqueue('payment-waiting').pay('payment-waiting');

await crash();
