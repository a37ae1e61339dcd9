import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Inject } from '@nestjs/common';
import { NestApplicationContext } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { classify } from 'nestjs-resilience-starter';
import { describeWith } from '../support/needs.js';
import { eventually, freePort, startRedis } from '../support/servers.mjs';
import { heldDelay } from '../support/shutdown-delay.js';
import { DONE, Ledger } from './bank.js';
import {
  bootService,
  connect,
  failureOf,
  overGrpc,
  overRedis,
  overSocketIo,
  overTcp,
  overWs,
  tcpAt,
} from './transports.js';

const IN_ORDER = ['began', 'ended', 'pool closed'];

/** What a signal does. A lone microservice's own `close()` closes its server before any hook runs. */
function terminate(app) {
  const closing = NestApplicationContext.prototype.close.call(app);
  // Nest's app is a proxy, which may swallow an assignment.
  Object.defineProperty(app, 'close', { value: () => closing, configurable: true });
  return closing;
}

const untilBegun = (ledger) => eventually(() => ledger.entries.includes('began'));

/** Opens the gate only once a shutdown that waits for nothing would be over. */
async function finishDuring(closing, ledger) {
  await Promise.race([closing, sleep(150)]);
  ledger.openGate();
  await closing;
}

function waitsForItsHandlers(serve) {
  it.each(['work', 'stream'])('lets the handler "%s" answer before the pools close', async (name) => {
    const { app, call, ledger } = await serve();
    const reply = call(name);
    await untilBegun(ledger);

    await finishDuring(terminate(app), ledger);

    expect(ledger.entries).toEqual(IN_ORDER);
    expect(await reply).toEqual(DONE);
  });
}

describe('a shutdown', () => {
  describe.each([
    ['alone', {}],
    ['in a hybrid app', { hybrid: true }],
  ])('of a microservice %s', (_how, options) => {
    describe('on gRPC', () => {
      waitsForItsHandlers(() => overGrpc(options));
    });
    describe('on TCP', () => {
      waitsForItsHandlers(() => overTcp(options));
    });
    describeWith('redis', 'on Redis', () => {
      let redis;
      beforeAll(async () => {
        redis = await startRedis();
      });
      waitsForItsHandlers(() => overRedis(redis.port, options));

      it('leaves new requests to the replica that stays', async () => {
        const leaving = await overRedis(redis.port, options);
        const reply = leaving.call('work');
        await untilBegun(leaving.ledger);
        const staying = await overRedis(redis.port, options);
        staying.ledger.openGate();

        const closing = terminate(leaving.app);
        await sleep(50);
        expect(await staying.call('work')).toEqual(DONE);
        await finishDuring(closing, leaving.ledger);

        expect(leaving.ledger.entries).toEqual(IN_ORDER);
        expect(await reply).toEqual(DONE);
      });
    });
  });
  describe('of a gateway on socket.io', () => {
    waitsForItsHandlers(overSocketIo);
  });
  describe('of a gateway on ws', () => {
    waitsForItsHandlers(overWs);
  });

  it("waits for a handler that returns an ORM's query, and runs that once", async () => {
    const { app, call, ledger } = await overTcp();
    const reply = call('query');
    await untilBegun(ledger);

    await finishDuring(terminate(app), ledger);

    expect(ledger.entries).toEqual(IN_ORDER);
    expect(await reply).toEqual(DONE);
  });

  it('waits for an event handler', async () => {
    @Controller()
    class Listener {
      constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

      @EventPattern('paid')
      async paid() {
        await this.ledger.work();
      }
    }
    const address = tcpAt(await freePort());
    const { app, ledger } = await bootService(address, { controllers: [Listener] });
    connect(address).client.emit('paid', {});
    await untilBegun(ledger);

    await finishDuring(terminate(app), ledger);

    expect(ledger.entries).toEqual(IN_ORDER);
  });

  it('waits for a handler whose caller has gone', async () => {
    const { app, call, client, ledger } = await overSocketIo();
    void call('work');
    await untilBegun(ledger);
    client.close();

    await finishDuring(terminate(app), ledger);

    expect(ledger.entries).toEqual(IN_ORDER);
  });

  it("by a lone microservice's close() still lets its handlers end before the pools close", async () => {
    const { app, call, ledger } = await overGrpc();
    call('work').catch(() => {});
    await untilBegun(ledger);

    await finishDuring(app.close(), ledger);

    expect(ledger.entries).toEqual(IN_ORDER);
  });

  it.each([
    ['gRPC', overGrpc],
    ['TCP', overTcp],
  ])('serves %s for its delay, and then turns new requests away as safe to retry', async (_name, serve) => {
    const { delay, end } = heldDelay();
    const { app, call, ledger, logs } = await serve({ config: { shutdown: { delay } } });
    const reply = call('work');
    await untilBegun(ledger);

    const closing = terminate(app);
    await eventually(() => logs.some((line) => line.includes('serving for another')));
    expect(await call('ping')).toEqual(DONE);
    end();
    const refusal = await eventually(() => failureOf(call('ping')));
    await finishDuring(closing, ledger);

    expect(classify(refusal)).toEqual({ transient: true, permanent: false, uncertain: false, mayHaveHappened: false });
    expect(await reply).toEqual(DONE);
  });

  it.each([
    ['socket.io', overSocketIo],
    ['ws', overWs],
  ])('turns a message on %s away during the grace', async (_name, serve) => {
    const { app, call, ledger } = await serve();
    call('work').catch(() => {});
    await untilBegun(ledger);

    const closing = terminate(app);
    const refusal = await eventually(() => failureOf(call('ping')));
    await finishDuring(closing, ledger);

    expect(refusal).toMatchObject({ code: 'SHUTTING_DOWN', mayHaveHappened: false });
  });

  it("does not wait for a socket.io client's long poll", async () => {
    const { app, call, logs } = await overSocketIo({ transport: 'polling', config: { shutdown: { grace: '5s' } } });
    await call('ping');
    await sleep(50);

    await app.close();

    expect(logs.filter((line) => line.includes('grace is over'))).toEqual([]);
  });

  it('gives up on a handler that outlasts the grace, and says so', async () => {
    const { app, call, ledger, logs } = await overTcp({ config: { shutdown: { grace: 100 } } });
    call('work').catch(() => {});
    await untilBegun(ledger);

    await terminate(app);

    expect(ledger.entries).toEqual(['began', 'pool closed']);
    expect(logs).toContain('warn: shutdown.grace is over: leaving 1 unfinished handler(s)');
  });
});
