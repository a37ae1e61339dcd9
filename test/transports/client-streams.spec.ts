import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { GrpcStreamMethod } from '@nestjs/microservices';
import { ConcurrencyLimit, RateLimit, Retryable } from 'nestjs-resilience-starter';
import { concatMap, lastValueFrom, map, Observable, range, reduce, toArray } from 'rxjs';
import { errorWith } from '../support/harness.js';
import { freePort } from '../support/servers.mjs';
import { bootService, connect, failureOf, grpcAt } from './transports.js';

const oneToTen = () => range(1, 10).pipe(concatMap(async (n) => (await sleep(2), { text: String(n) })));
const sumOf = (notes) =>
  notes.pipe(
    reduce((sum: number, { text }) => sum + Number(text), 0),
    map((sum) => ({ text: String(sum) })),
  );

async function serveStatements(controller) {
  const address = grpcAt(await freePort());
  await bootService(address, { controllers: [controller] });
  const statements = connect(address).client.getService('Statements');
  const upload = async () => (await lastValueFrom<any>(statements.upload(oneToTen()))).text;
  return { statements, upload, threeAtOnce: () => Promise.all([upload(), upload(), upload()]) };
}

const upload = () => GrpcStreamMethod('Statements', 'upload');

describe.each([
  ['a concurrency limit below the route', () => [ConcurrencyLimit(1), upload()]],
  ['a concurrency limit above the route', () => [upload(), ConcurrencyLimit(1)]],
  ['a rate limit', () => [RateLimit({ limit: 1, period: 50, maxWait: '10s' }), upload()]],
])('a client stream that waits under %s', (_what, decorators) => {
  // As the compiler does: a decorator may return a new descriptor.
  const Guarded = (): any => (target, key, descriptor) =>
    Reflect.decorate(decorators().reverse(), target, key, descriptor);

  it('reaches a handler that returns an Observable whole', async () => {
    @Controller()
    class Statements {
      @Guarded()
      upload(notes: Observable<any>): Observable<any> {
        return sumOf(notes);
      }
    }
    expect(await (await serveStatements(Statements)).threeAtOnce()).toEqual(['55', '55', '55']);
  });

  it('reaches an async handler whole', async () => {
    @Controller()
    class Statements {
      @Guarded()
      async upload(notes: Observable<any>) {
        await sleep(10);
        return lastValueFrom(sumOf(notes));
      }
    }
    expect(await (await serveStatements(Statements)).threeAtOnce()).toEqual(['55', '55', '55']);
  });
});

it('each caller of a two-way stream gets an answer to every message', async () => {
  @Controller()
  class Statements {
    @GrpcStreamMethod('Statements', 'chat')
    @ConcurrencyLimit(1)
    chat(notes: Observable<any>): Observable<any> {
      return notes.pipe(map((note) => note));
    }
  }
  const { statements } = await serveStatements(Statements);
  const chat = async () => (await lastValueFrom<any[]>(statements.chat(oneToTen()).pipe(toArray()))).length;
  expect(await Promise.all([chat(), chat(), chat()])).toEqual([10, 10, 10]);
});

describe('a retry of a handler with a client stream', () => {
  function failingOnce({ readsFirst }) {
    const seen = { attempts: 0 };
    @Controller()
    class Statements {
      @GrpcStreamMethod('Statements', 'upload')
      @Retryable({ delay: 30 })
      async upload(notes: Observable<any>) {
        if (++seen.attempts > 1) return lastValueFrom(sumOf(notes));
        if (readsFirst) await lastValueFrom(notes);
        throw errorWith({ code: 'ECONNREFUSED' });
      }
    }
    return { Statements, seen };
  }

  it('gets every message if the first attempt has read none', async () => {
    const { Statements } = failingOnce({ readsFirst: false });
    expect(await (await serveStatements(Statements)).upload()).toBe('55');
  });

  it('does not begin once an attempt has read', async () => {
    const { Statements, seen } = failingOnce({ readsFirst: true });
    await failureOf((await serveStatements(Statements)).upload());
    expect(seen.attempts).toBe(1);
  });
});
