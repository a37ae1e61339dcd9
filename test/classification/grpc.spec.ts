import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import { describe, expect, it } from '@jest/globals';
import { RetryPolicy } from 'nestjs-resilience-starter';
import { afterTest } from '../support/cleanup.js';
import { startRelay } from '../support/relay.mjs';
import { freePort } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT, NEITHER, PERMANENT } from './outcomes.js';

const PATH = '/Bank/Charge';
const asIs = (bytes) => bytes;

async function bank(handle) {
  const server = new grpc.Server();
  const calls: unknown[] = [];
  const onCall = (call, reply) => (calls.push(call), handle(reply, call));
  server.register(PATH, onCall, asIs, asIs, 'unary');
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', grpc.ServerCredentials.createInsecure());
  afterTest(() => server.forceShutdown());
  return { calls, port };
}

function charge(port, { deadline = Infinity, maxReplyBytes = 1000 } = {}) {
  const options = { 'grpc.enable_http_proxy': 0, 'grpc.max_receive_message_length': maxReplyBytes };
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), options);
  afterTest(() => client.close());
  return new Promise((resolve, reject) => {
    const settle = (error, reply) => (error ? reject(error) : resolve(reply));
    client.makeUnaryRequest(PATH, asIs, asIs, Buffer.from('charge'), { deadline }, settle);
  });
}

describe('the errors of grpc-js', () => {
  it.each([
    ['UNAVAILABLE', IN_DOUBT, 2],
    ['RESOURCE_EXHAUSTED', IN_DOUBT, 2],
    ['ABORTED', IN_DOUBT, 2],
    ['INTERNAL', IN_DOUBT, 2],
    ['UNKNOWN', NEITHER, 2],
    ['NOT_FOUND', PERMANENT, 1],
    ['INVALID_ARGUMENT', PERMANENT, 1],
    ['UNAUTHENTICATED', PERMANENT, 1],
  ])('%s reads as %j, and a retry makes %i call(s)', async (name, expected, attempts) => {
    const { port, calls } = await bank((reply) => reply({ code: grpc.status[name], details: 'No' }));
    const retry = new RetryPolicy({ maxRetries: 1, delay: 1 });

    await expectFailure(
      retry.execute(() => charge(port)),
      expected,
    );

    expect(calls).toHaveLength(attempts);
  });

  it('a refused connection is in doubt, since a server that passes on its own gives the same error', async () => {
    const closed = await freePort();
    const { port, calls } = await bank((reply, call) => {
      call.sendMetadata(new grpc.Metadata());
      return charge(closed).catch(reply);
    });

    await expectFailure(charge(closed), IN_DOUBT);
    await expectFailure(charge(port), IN_DOUBT);

    expect(calls).toHaveLength(1);
  });

  it('a connection that drops in mid-call is in doubt', async () => {
    const { port, calls } = await bank(() => relay.close());
    const relay = await startRelay(`tcp://127.0.0.1:${port}`);

    await expectFailure(charge(new URL(relay.url).port), IN_DOUBT);

    expect(calls).toHaveLength(1);
  });

  it('a deadline that passes is in doubt', async () => {
    const { port } = await bank(() => {});

    await expectFailure(charge(port, { deadline: Date.now() + 200 }), IN_DOUBT);
  });

  it('a reply that is too large is not throttling, and the charge did happen', async () => {
    const { port, calls } = await bank((reply) => reply(null, Buffer.alloc(100)));

    await expectFailure(charge(port, { maxReplyBytes: 10 }), NEITHER);

    expect(calls).toHaveLength(1);
  });
});
