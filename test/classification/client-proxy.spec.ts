import { describe, expect, it } from '@jest/globals';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { firstValueFrom, timeout } from 'rxjs';
import { captureLogs } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually, freePort, startRedis } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT, SAFE_TO_RETRY } from './outcomes.js';

@Controller()
class Bank {
  charges = 0;

  @MessagePattern('charge')
  charge() {
    this.charges++;
    return new Promise(() => {});
  }

  @MessagePattern('crash')
  crash() {
    throw new Error('A bug');
  }
}

@Module({ controllers: [Bank] })
class BankModule {}

const at = (transport, port, more?): any => ({
  transport,
  options: { host: '127.0.0.1', port: Number(port), ...more },
});

function connect(options) {
  const client = ClientProxyFactory.create(options);
  afterTest(() => client.close());
  return (pattern, patience = 30_000) => firstValueFrom(client.send(pattern, {}).pipe(timeout(patience)));
}

/** A service, and a client that reaches it through a relay. */
async function bankBehindRelay(transport, port, clientOptions?) {
  const app = await NestFactory.createMicroservice(BankModule, {
    ...at(transport, port),
    logger: captureLogs().logger,
  });
  await app.listen();
  afterTest(() => app.close());
  const relay = await startRelay(`tcp://127.0.0.1:${port}`);
  afterTest(relay.close);
  return { bank: app.get(Bank), relay, send: connect(at(transport, new URL(relay.url).port, clientOptions)) };
}

describe("the errors of Nest's TCP client", () => {
  it('"Connection closed" is in doubt, and the refused connection after it is safe to retry', async () => {
    const { bank, relay, send } = await bankBehindRelay(Transport.TCP, await freePort());
    const failed = expectFailure(send('charge'), IN_DOUBT);
    await eventually(() => bank.charges === 1);

    await relay.close();

    await failed;
    await expectFailure(send('charge'), SAFE_TO_RETRY);
    expect(bank.charges).toBe(1);
  });

  it('a handler that throws, and one that does not answer in time, are in doubt', async () => {
    const { send } = await bankBehindRelay(Transport.TCP, await freePort());

    await expectFailure(send('crash'), IN_DOUBT);
    await expectFailure(send('charge', 100), IN_DOUBT);
  });
});

describeWith('redis', "the errors of Nest's Redis client", () => {
  it('a call while it reconnects was not sent', async () => {
    const { port } = await startRedis();
    const { bank, relay, send } = await bankBehindRelay(Transport.REDIS, port, { retryAttempts: 9, retryDelay: 500 });
    await expectFailure(send('crash'), IN_DOUBT);

    await relay.close();

    await eventually(() => expectFailure(send('charge', 100), SAFE_TO_RETRY));
    expect(bank.charges).toBe(0);
  });
});
