import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, it } from '@jest/globals';
import kafkajs from 'kafkajs';
import { afterTest } from '../support/cleanup.js';
import { freePort } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT } from './outcomes.js';

function connectProducer(port) {
  const kafka = new kafkajs.Kafka({
    brokers: [`127.0.0.1:${port}`],
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { retries: 1, initialRetryTime: 1 },
  });
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  afterTest(() => producer.disconnect());
  return producer.connect();
}

/** A stand-in that takes a request, and never answers it. */
async function broker(onRequest) {
  const server = createServer((socket) => {
    afterTest(() => socket.destroy());
    socket.on('error', () => {}).once('data', () => onRequest(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return (server.address() as any).port;
}

describe('the errors of KafkaJS, once its own retries are spent', () => {
  it('a refused connection is transient', async () => {
    await expectFailure(connectProducer(await freePort()), IN_DOUBT);
  });

  it.each([
    ['closes the connection', (socket) => socket.end()],
    ['resets it', (socket) => socket.resetAndDestroy()],
  ])('a broker that %s is transient', async (_what, onRequest) => {
    await expectFailure(connectProducer(await broker(onRequest)), IN_DOUBT);
  });
});
