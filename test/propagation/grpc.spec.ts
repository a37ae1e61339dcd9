import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import grpc from '@grpc/grpc-js';
import { Catch, Controller } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { GrpcMethod, RpcException } from '@nestjs/microservices';
import { classify, RetryPolicy, timeLeft } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { firstValueFrom, throwError } from 'rxjs';
import { failureOf } from '../support/http-client.js';
import { eventually, freePort } from '../support/servers.mjs';
import { bootService, connect, grpcAt } from '../transports/transports.js';

const retry = (options = {}) => new RetryPolicy({ maxRetries: 3, delay: 1, ...options });
const charge = () => new RetryPolicy({ idempotent: false }).execute(() => 'charged');

describe.each([
  ['a gRPC service', false],
  ['the gRPC side of an HTTP app', true],
])('%s', (_what, hybrid) => {
  async function service(handle, { enabled = true, providers = [] as any[] } = {}) {
    @Controller()
    class Bank {
      @GrpcMethod('Bank', 'work')
      async work(request, _metadata, call) {
        return { text: String(await handle(request, call)) };
      }
    }
    const address = grpcAt(await freePort());
    const config = { propagation: { enabled } };
    const { logs } = await bootService(address, { hybrid, controllers: [Bank], providers, config });
    const bank = connect(address).client.getService('Bank');
    const send = (options = {}) => bank.work({}, options);
    return { logs, send, call: (options?) => firstValueFrom<any>(send(options)) };
  }

  it("gives its client's code the time that is left, to pass on", async () => {
    const inner = await service(() => Math.round(timeLeft() / 10_000));
    const outer = await service(async () => (await inner.call({ deadline: Date.now() + timeLeft() })).text);

    expect(await outer.call({ deadline: Date.now() + 30_000 })).toEqual({ text: '3' });
    expect(await outer.call()).toEqual({ text: 'Infinity' });
  });

  it('pushes back once its retry has given up, so that two services make 4 calls', async () => {
    let calls = 0;
    const ledger = () => (calls++, Promise.reject(new Error('down')));
    const { call, logs } = await service(() => retry().execute(ledger));

    const error = await failureOf(retry().execute(() => call()));

    expect([calls, error.code, error.details]).toEqual([4, grpc.status.UNKNOWN, 'Internal server error']);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([expect.stringContaining('down')]);
  });

  it("pushes back after an effect, and keeps the app's own status and trailers", async () => {
    const metadata = new grpc.Metadata();
    metadata.set('reason', 'ledger');
    const failure = new RpcException({ code: grpc.status.UNAVAILABLE, message: 'Not booked', metadata });
    let charges = 0;
    const { call } = await service(async () => {
      if (charges++ === 0) await charge();
      throw failure;
    });

    const [charged, notCharged] = [await failureOf(call()), await failureOf(call())];

    expect(charged).toMatchObject({ code: grpc.status.UNAVAILABLE, details: 'Not booked' });
    expect(charged.metadata.getMap()).toMatchObject({ reason: 'ledger', 'grpc-retry-pushback-ms': '-1' });
    expect(notCharged.metadata.getMap()).not.toHaveProperty('grpc-retry-pushback-ms');
  });

  it('begins no retry once the call is cancelled', async () => {
    let calls = 0;
    let ended: any;
    const ledger = () => (calls++, Promise.reject(new Error('down')));
    const { send } = await service(() => (ended = failureOf(retry({ delay: '50s' }).execute(ledger))));
    const subscription = send().subscribe({ error: () => {} });
    await eventually(() => calls === 1);

    subscription.unsubscribe();

    expect([(await ended).message, calls]).toEqual(['down', 1]);
  });

  it('goes on with a retry that its handler has left running', async () => {
    const clock = new ManualClock();
    let calls = 0;
    let booking: any;
    let grpcCall: any;
    const ledger = () => (++calls === 1 ? Promise.reject(new Error('down')) : 'booked');
    const { call } = await service(async (_request, given) => {
      grpcCall = given;
      await new Promise((onEvent) => {
        booking = retry({ clock, onEvent }).execute(ledger);
      });
    });

    await call();
    // grpc-js says so of a call that has been answered too.
    await eventually(() => grpcCall.cancelled);
    void clock.advance(1);

    expect(await booking).toBe('booked');
  });

  it('keeps nothing of a cancelled call whose handler has ended', async () => {
    setFlagsFromString('--expose-gc');
    const collectGarbage = runInNewContext('gc');
    const requests: WeakRef<object>[] = [];
    const { send } = await service(async (request) => {
      requests.push(new WeakRef(request));
      await failureOf(retry({ delay: '50s' }).execute(() => Promise.reject('down')));
      await sleep(50);
    });

    const subscriptions = Array.from({ length: 10 }, () => send().subscribe({ error: () => {} }));
    await eventually(() => requests.length === 10);
    for (const subscription of subscriptions) subscription.unsubscribe();

    // The engine may hold on to the last one or two.
    await eventually(() => {
      collectGarbage();
      expect(requests.filter((request) => request.deref()).length).toBeLessThan(3);
    });
  });

  it("does not pass on its dependency's word that nothing happened, with no switch", async () => {
    const metadata = new grpc.Metadata();
    metadata.set('may-have-happened', 'false');
    const passOn = () => Promise.reject(new RpcException({ code: grpc.status.UNAVAILABLE, message: 'No', metadata }));
    const { call } = await service(passOn, { enabled: false });

    expect(classify(await failureOf(call())).uncertain).toBe(true);
  });

  if (!hybrid) {
    it("leaves an error to the app's filter that was written for it", async () => {
      @Catch(RangeError)
      class Filter {
        catch() {
          return throwError(() => ({ code: grpc.status.OUT_OF_RANGE, message: 'Too much' }));
        }
      }
      const providers = [{ provide: APP_FILTER, useClass: Filter }];
      const { call } = await service(() => charge().then(() => Promise.reject(new RangeError())), { providers });

      expect(await failureOf(call())).toMatchObject({ code: grpc.status.OUT_OF_RANGE });
    });
  }
});
