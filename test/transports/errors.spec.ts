// First: Nest 11 finds no gateways when @nestjs/microservices is loaded before it.
import '@nestjs/core';
import { inspect } from 'node:util';
import { status } from '@grpc/grpc-js';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Catch, Controller, Get, Inject, Scope, UseFilters } from '@nestjs/common';
import {
  EventPattern,
  GrpcMethod,
  GrpcStreamCall,
  GrpcStreamMethod,
  MessagePattern,
  Server,
} from '@nestjs/microservices';
import { CircuitBreaker, CircuitOpenError, classify, RateLimit, Retryable } from 'nestjs-resilience-starter';
import { concat, firstValueFrom, lastValueFrom, map, of, throwError, toArray } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { describeWith } from '../support/needs.js';
import { eventually, freePort, startRedis } from '../support/servers.mjs';
import { DONE, Ledger } from './bank.js';
import {
  bootService,
  connect,
  failureOf,
  grpcAt,
  messageBank,
  overGrpc,
  overRedis,
  overSocketIo,
  overTcp,
  overWs,
  tcpAt,
} from './transports.js';

const CODES = {
  circuit: 'CIRCUIT_OPEN',
  rate: 'RATE_LIMIT_EXCEEDED',
  slots: 'CONCURRENCY_LIMIT_EXCEEDED',
  slow: 'TIME_LIMIT_EXCEEDED',
};
const GRPC_CODES = {
  circuit: status.UNAVAILABLE,
  rate: status.RESOURCE_EXHAUSTED,
  slots: status.RESOURCE_EXHAUSTED,
  slow: status.DEADLINE_EXCEEDED,
};
const TRANSIENT = { transient: true, permanent: false };

/** `throughBroker`: other replicas may have run the same message. */
function answersInItsOwnTerms(serve, { codes = CODES as any, throughBroker = false } = {}) {
  it("gives each policy's error its code and its wait, and not the policy's name", async () => {
    const { call, ledger } = await serve();
    await call('rate');
    const holdingTheSlot = call('slots').catch(() => {});
    await eventually(() => ledger.entries.includes('began'));
    const errors: any = {};

    for (const name of Object.keys(codes)) errors[name] = await failureOf(call(name));
    ledger.openGate();
    await holdingTheSlot;

    const refusal = (retryAfterMs) => ({
      ...TRANSIENT,
      uncertain: throughBroker,
      mayHaveHappened: throughBroker,
      retryAfterMs,
    });
    for (const name of Object.keys(codes)) expect(errors[name].code).toBe(codes[name]);
    expect(classify(errors.circuit)).toEqual(refusal(60_000));
    expect(classify(errors.rate)).toEqual(refusal(expect.closeTo(3_600_000, -5)));
    expect(classify(errors.slots)).toEqual(refusal(1000));
    expect(classify(errors.slow)).toEqual({ ...TRANSIENT, uncertain: true, mayHaveHappened: true });
    expect(inspect(errors, { depth: null })).not.toMatch(/secret/i);
  });

  it('never says that nothing happened once the handler has run', async () => {
    const { call, ledger } = await serve();

    for (const name of ['nested', 'retried']) {
      const error = await failureOf(call(name));
      expect([error.code, classify(error).mayHaveHappened]).toEqual([codes.circuit, true]);
    }

    expect(ledger.entries).toEqual(['charged', 'charged']);
  });
}

describe.each([
  ['alone', {}],
  ['in a hybrid app', { hybrid: true }],
])('a microservice %s', (_how, options) => {
  describe('on gRPC', () => {
    answersInItsOwnTerms(() => overGrpc(options), { codes: GRPC_CODES });
  });
  describe('on TCP', () => {
    answersInItsOwnTerms(() => overTcp(options));
  });
  describeWith('redis', 'on Redis', () => {
    let redis;
    beforeAll(async () => {
      redis = await startRedis();
    });
    answersInItsOwnTerms(() => overRedis(redis.port, options), { throughBroker: true });
  });
});

it("another service's refusal that a handler passes on does not say that this handler did nothing", async () => {
  const { call } = await overTcp();
  const passedOn = await failureOf(call('passOn'));
  expect([passedOn.code, classify(passedOn).mayHaveHappened]).toEqual(['CIRCUIT_OPEN', true]);
});

describe('a gateway on socket.io', () => {
  answersInItsOwnTerms(overSocketIo);
});
describe('a gateway on ws', () => {
  answersInItsOwnTerms(overWs);
});

describe('a gRPC stream', () => {
  const refusal = () => throwError(() => new CircuitOpenError('secret', 40));

  @Controller()
  class Statements {
    @GrpcMethod('Statements', 'download')
    download() {
      return concat(of(DONE), refusal());
    }

    @GrpcStreamMethod('Statements', 'upload')
    upload(notes) {
      const count = map((all: any) => ({ text: `${all.length} notes` }));
      return notes.pipe(toArray(), count);
    }

    @GrpcStreamCall('Statements', 'chat')
    chat(call) {
      call.on('data', () => call.write(DONE));
      call.on('end', () => call.end());
    }
  }

  async function statements() {
    const address = grpcAt(await freePort());
    await bootService(address, { hybrid: true, controllers: [Statements] });
    return connect(address).client.getService('Statements');
  }

  it("still gets each of the client's messages", async () => {
    const service = await statements();

    expect(await lastValueFrom(service.upload(of({}, {}, {})))).toEqual({ text: '3 notes' });
  });

  it('that the handler writes itself is left to it', async () => {
    const service = await statements();

    expect(await lastValueFrom(service.chat(of({}, {})).pipe(toArray()))).toEqual([DONE, DONE]);
  });

  it('that is refused midway ends with the status', async () => {
    const service = await statements();

    const error = await failureOf(lastValueFrom(service.download({})));

    expect([error.code, classify(error).retryAfterMs]).toEqual([status.UNAVAILABLE, 40]);
  });
});

describe('two services in a chain', () => {
  describe.each([
    ['gRPC', grpcAt, (name) => GrpcMethod('Bank', name)],
    ['TCP', tcpAt, MessagePattern],
  ])('on %s', (_name, addressAt, handler: any) => {
    async function shopAndBank() {
      @Controller()
      class Bank {
        constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

        @handler('rate')
        @RateLimit({ limit: 1, period: 500, maxWait: 0 })
        async rate() {
          this.ledger.entries.push('charged');
          return DONE;
        }

        @handler('nested')
        async nested() {
          this.ledger.entries.push('charged');
          return this.ledger.notify();
        }
      }
      const address = addressAt(await freePort());
      const { ledger } = await bootService(address, { controllers: [Bank] });
      const { call } = connect(address);

      class Shop {
        attempts = 0;

        // With a delay of 1 ms, only the wait that the bank asks for can get the retry past its limit.
        @Retryable({ idempotent: false, maxRetries: 2, delay: 1, maxDelay: '2m' })
        async pay(name) {
          this.attempts++;
          return call(name);
        }
      }
      const { app } = await bootApp({ adapter: 'none', providers: [Shop] });
      return { shop: app.get(Shop), ledger, call };
    }

    it("the caller's retry waits as long as the callee asks, and each payment is made once", async () => {
      const { shop, ledger } = await shopAndBank();

      await Promise.all([shop.pay('rate'), shop.pay('rate')]);

      expect(shop.attempts).toBeGreaterThan(2);
      expect(ledger.entries).toEqual(['charged', 'charged']);
    });

    it('a payment that was made before the refusal is not made again', async () => {
      const { shop, ledger } = await shopAndBank();

      await failureOf(shop.pay('nested'));

      expect([shop.attempts, ledger.entries]).toEqual([1, ['charged']]);
    });
  });
});

describe("an app's own ways", () => {
  const INTERNAL_ERROR = { status: 'error', message: 'Internal server error' };

  async function serve(controller, options?) {
    const address = tcpAt(await freePort());
    return {
      ...(await bootService(address, { hybrid: true, controllers: [controller], ...options })),
      ...connect(address),
    };
  }

  it('its other errors and its replies pass as before', async () => {
    const { call } = await overTcp({ hybrid: true });

    expect(await call('ping')).toEqual(DONE);
    expect(await failureOf(call('crash'))).toEqual(INTERNAL_ERROR);
  });

  it("its filter runs, and finds the policy's error as the cause", async () => {
    @Catch()
    class NamingFilter {
      catch(exception) {
        return of(`${exception.constructor.name} from ${exception.cause.name}`);
      }
    }
    const Bank = messageBank();
    UseFilters(NamingFilter)(Bank);
    const { call } = await serve(Bank);

    expect(await call('circuit')).toBe('RpcException from CircuitOpenError');
  });

  it('map-errors: false leaves the errors alone, in that app only', async () => {
    const Bank = messageBank();
    const first = await serve(Bank);
    const unmapped = await serve(Bank, { config: { mapErrors: false } });
    const last = await serve(Bank);

    expect(await failureOf(unmapped.call('circuit'))).toEqual(INTERNAL_ERROR);
    for (const { call } of [first, last]) expect((await failureOf(call('circuit'))).code).toBe('CIRCUIT_OPEN');
  });

  it("a handler that is called directly throws the policy's error, and as a route it answers 503", async () => {
    @Controller()
    class Desk {
      @Get('pay')
      @MessagePattern('pay')
      @CircuitBreaker('secretOpen')
      async pay() {}
    }
    const { app, url, call } = await serve(Desk);

    await expect(app.get(Desk).pay()).rejects.toBeInstanceOf(CircuitOpenError);
    expect((await fetch(`${url}/pay`)).status).toBe(503);
    expect((await failureOf(call('pay'))).code).toBe('CIRCUIT_OPEN');
  });

  it('an inherited handler of a request-scoped controller is covered', async () => {
    @Controller({ scope: Scope.REQUEST })
    class Branch extends messageBank() {}
    const { call } = await serve(Branch);

    expect(await failureOf(call('circuit'))).toMatchObject({ code: 'CIRCUIT_OPEN', mayHaveHappened: false });
  });

  it('a handler that has charged, and is refused as it calls itself, may have happened', async () => {
    @Controller()
    class Instalments {
      constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

      @MessagePattern('pay')
      @RateLimit('secretRate')
      async pay() {
        this.ledger.entries.push('charged');
        return this.pay();
      }
    }
    const { call, ledger } = await serve(Instalments);

    expect(await failureOf(call('pay'))).toMatchObject({ code: 'RATE_LIMIT_EXCEEDED', mayHaveHappened: true });
    expect(ledger.entries).toEqual(['charged']);
  });

  @Controller()
  class Listener {
    constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

    @EventPattern('paid')
    async paid() {
      this.ledger.entries.push('heard');
      await this.ledger.notify();
    }
  }

  it("an event's refusal is left for Nest to log", async () => {
    const { client, logs } = await serve(Listener);

    await firstValueFrom(client.emit('paid', {}), { defaultValue: undefined });

    await eventually(() => expect(logs).toContainEqual(expect.stringMatching(/^error: .*"secretOpen" is open/)));
  });

  it('an event handler runs on a custom transport that subscribes to nothing', async () => {
    class Queue extends (Server as any) {
      listen = (ready) => ready();
      close() {}
    }
    const queue: any = new Queue();
    const { ledger } = await bootService({ strategy: queue }, { hybrid: true, controllers: [Listener] });

    await queue.getHandlerByPattern('paid')({});

    expect(ledger.entries).toEqual(['heard']);
  });
});
