import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { expect, it } from '@jest/globals';
import { harness, never, observe, settle } from '../../../../../test/support/harness.js';
import { createPipeline } from '../index.js';

const unrelatedCall = () => observe(createPipeline().execute(() => 'ran'));

it('a socket that a timed-out call opened does not abort the calls of its later handlers', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { call, clock } = harness({ timeLimit: { duration: 10 } });
  let socket, handled;
  call(() => {
    socket = connect((server.address() as AddressInfo).port, '127.0.0.1');
    socket.on('data', () => (handled = unrelatedCall()));
    return never();
  });
  const [peer] = await once(server, 'connection');

  await clock.advance(10);
  peer.end('message');
  await once(socket, 'close');
  server.close();

  expect(handled.value).toBe('ran');
});

it('nor does a timer that it set', async () => {
  const { hold } = harness();
  let fired: any;
  const call = hold(() => (fired = new Promise((resolve) => setTimeout(() => resolve(unrelatedCall()), 5))));
  await call.abort();
  const seen = await fired;
  await settle();
  expect(seen.value).toBe('ran');
});

it.each([
  [59_999, 'rejected'],
  [60_000, 'resolved'],
])('a call that abandoned work makes %d ms after its timeout is %s', async (after, state) => {
  const { call, clock } = harness({ timeLimit: { duration: 10 } });
  let late;
  call(async () => {
    await new Promise((resolve) => clock.setTimer(resolve, 10 + after));
    late = unrelatedCall();
    await never();
  });
  await clock.advance(70_000);
  expect(late.state).toBe(state);
});

it('a call is left alone once the abandoned work has ended', async () => {
  const { hold, clock } = harness();
  let late;
  const call = hold(() => new Promise((resolve) => clock.setTimer(resolve, 10)).then(() => (late = unrelatedCall())));
  await call.abort();
  await call.succeed();
  await clock.advance(10);
  expect(late.value).toBe('ran');
});

it('work gets its attempt and its signal, and nothing of the engine', async () => {
  const context = await harness({ retry: {}, timeLimit: { duration: 10 } }).pipeline.execute((given) => given);
  const names = [context, Object.getPrototypeOf(context)].flatMap((holder) => Reflect.ownKeys(holder));
  expect(names).toEqual(['attempt', 'constructor', 'signal']);
});

it.each([
  ['waits in a queue', (inner, pay, gate) => inner.execute(() => (pay(gate), Promise.reject('down')))],
  ['has timed out', (inner, pay, gate) => inner.execute(() => gate.then(() => pay()))],
])('an attempt that was retried does not pay an hour later, though work far under it %s', async (_how, goOn) => {
  const { call, clock } = harness({ retry: { maxRetries: 1 } });
  const inner = createPipeline({ clock, timeLimit: { duration: 10 } });
  const lock = createPipeline({ clock, concurrencyLimit: { limit: 1 } });
  const marked = createPipeline({ clock, retry: { idempotent: false } });
  const anHour = new Promise((resolve) => clock.setTimer(resolve, 3_600_000));
  let charges = 0;
  const charge = () => marked.execute(() => charges++);
  const pay = (gate?) => {
    if (!gate) return observe(charge());
    observe(lock.execute(() => gate));
    return observe(lock.execute(charge));
  };

  call(({ attempt }) => (attempt === 1 ? goOn(inner, pay, anHour) : charge()));
  await clock.advance(3_600_000);
  expect(charges).toBe(1);
});

it.each([
  [299_000, 'rejected'],
  [301_000, 'resolved'],
])('a payment in its context %d ms after the last of that work has ended is %s', async (after, state) => {
  const { call, clock } = harness({ retry: { maxRetries: 1 } });
  const inner = createPipeline({ clock, timeLimit: { duration: 10 } });
  const marked = createPipeline({ clock, retry: { idempotent: false } });
  const sleep = (ms) => new Promise((resolve) => clock.setTimer(resolve, ms));
  let late;
  const work = () => {
    void sleep(3_600_000 + after).then(() => (late = observe(marked.execute(() => 'paid'))));
    return sleep(3_600_000);
  };

  call(({ attempt }) => attempt === 1 && inner.execute(work));
  await clock.advance(7_200_000);
  expect(late.state).toBe(state);
});
