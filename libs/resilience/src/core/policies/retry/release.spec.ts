import { Readable } from 'node:stream';
import { expect, it } from '@jest/globals';
import { errorWith, harness, retrying, settle } from '../../../../../../test/support/harness.js';

function webBody() {
  const state = { released: false };
  return { state, stream: new ReadableStream({ cancel: () => void (state.released = true) }) };
}

function nodeBody() {
  const state = { released: false };
  const destroy = (_error, done) => ((state.released = true), done(new Error('aborted, as undici says')));
  return { state, stream: new Readable({ read() {}, destroy }) };
}

it.each([
  ["fetch's response", webBody, (stream) => new Response(stream)],
  ['a web stream', webBody, (stream) => stream],
  ["undici's response", nodeBody, (body) => ({ body })],
  ["axios's streamed response", nodeBody, (data) => ({ data })],
  ["Node's own response", nodeBody, (stream) => stream],
  ['an error with a response', webBody, (stream) => Promise.reject(errorWith({ response: new Response(stream) }))],
])('%s is released when it is retried away, and the last one is not', async (_what, makeBody, answer) => {
  const bodies = [makeBody(), makeBody(), makeBody()];
  await retrying({ maxRetries: 2, whenResult: () => true }, ({ attempt }) => answer(bodies[attempt - 1].stream));
  expect(bodies.map(({ state }) => state.released)).toEqual([true, true, false]);
});

it('a response is released when its caller aborts during the sleep', async () => {
  const { state, stream } = webBody();
  const call = harness({ retry: { whenResult: () => true } }).hold();
  await call.succeed(new Response(stream));
  await call.abort();
  expect(state.released).toBe(true);
});

it('a body that somebody is reading is left to them', async () => {
  const { state, stream } = webBody();
  stream.getReader();
  const { times } = await retrying({ maxRetries: 1, whenResult: () => true }, () => stream);
  await settle();
  expect([times.length, state.released]).toEqual([2, false]);
});

it('what merely has a cancel or a destroy method is left alone', async () => {
  const called: string[] = [];
  const order = { cancel: () => called.push('cancel'), destroy: () => called.push('destroy') };
  await retrying({ whenResult: () => true }, () => ({ ...order, body: order, data: order }));
  expect(called).toEqual([]);
});
