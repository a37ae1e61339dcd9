import { describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { WarmupRegistry } from 'nestjs-resilience-starter';
import { bootApp } from '../../../../test/support/boot.js';
import { probe, warming } from '../../../../test/support/health.js';
import { eventually } from '../../../../test/support/servers.mjs';
import { bootWarming } from '../../../../test/warmup/boot-warming.js';
import { publicReason } from '../config/public-reason.js';

const nothing = async () => {};

describe('WarmupRegistry', () => {
  it("takes targets from a provider's factory, constructor and onModuleInit", async () => {
    @Injectable()
    class Store {
      constructor(private readonly registry: WarmupRegistry) {
        registry.add('constructed', nothing);
      }
      onModuleInit() {
        this.registry.add('initialized', nothing);
      }
    }
    const { ready } = await bootWarming([Store, warming('made', nothing)]);

    expect(Object.keys(await ready()).sort()).toEqual(['constructed', 'initialized', 'made']);
  });

  it('runs the query on a single connection, such as an embedded store', async () => {
    const query = jest.fn(nothing);

    await (await bootWarming([warming('db', { query })], { query: 'SELECT 2' })).ready();

    expect(query.mock.calls).toEqual([['SELECT 2']]);
  });

  it('says what it takes when given something else', async () => {
    await expect(bootWarming([warming('prisma', { $connect: nothing })])).rejects.toThrow(
      /add\("prisma"\) takes a pool.*For Prisma or Kysely/,
    );
  });

  it('refuses a missing name, a name that is taken, and a target that comes too late', async () => {
    const registry = new WarmupRegistry();
    registry.add('db', nothing);
    const { app } = await bootApp();

    expect(() => registry.add(nothing as never, nothing)).toThrow('takes a name first');
    expect(() => registry.add('db', async () => {})).toThrow('already has another "db"');
    expect(() => app.get(WarmupRegistry).add('db', nothing)).toThrow('came after the app had started');
  });
});

describe('warmup', () => {
  it('does nothing unless it is turned on', async () => {
    const target = jest.fn(nothing);
    const { url } = await bootApp({ providers: [warming('db', target)] });

    expect((await probe(url)).code).toBe(200);
    expect(target).not.toHaveBeenCalled();
  });

  it('fails the start when it is on and finds no pool', async () => {
    await expect(bootWarming([])).rejects.toThrow(/no provider is a pool.*WarmupRegistry\.add/);
  });

  it('looks at providers without running their getters, and past proxies that throw', async () => {
    const touched = jest.fn(() => {
      throw new Error('No request is active');
    });
    const keys = ['_clients', '$client', 'pool', 'context', 'options'];
    const getters = Object.defineProperties({}, Object.fromEntries(keys.map((key) => [key, { get: touched }])));
    const hostile = new Proxy({}, { getOwnPropertyDescriptor: () => JSON.parse('{') });
    const answersAll = new Proxy({}, { get: (_target, key) => (key === 'then' ? undefined : nothing) });
    const circular: any = { Promise };
    circular.pool = circular.$client = circular;
    const lookalikes = [{ _clients: [], _pendingQueue: [] }, { _allConnections: [] }, circular];
    const values = [getters, hostile, answersAll, ...lookalikes, null, 0, 'text', nothing];
    const providers = values.map((useValue, index) => ({ provide: `odd${index}`, useValue }));

    const { ready } = await bootWarming([...providers, warming('db', nothing)]);

    expect(await ready()).toEqual({ db: { warm: true } });
    expect(touched).not.toHaveBeenCalled();
  });

  it('waits for every target, and does not repeat one that is warm', async () => {
    const first = jest.fn(nothing);
    const second = jest.fn(nothing).mockImplementationOnce(() => JSON.parse('{'));
    const { ready } = await bootWarming([warming('first', first), warming('second', second)]);

    await ready();

    expect([first.mock.calls.length, second.mock.calls.length]).toEqual([1, 2]);
  });

  it('leaves a function that hangs behind, aborts its signal, and tries again', async () => {
    const signals: AbortSignal[] = [];
    const hangsOnce = (signal) => (signals.push(signal) === 1 ? new Promise(() => {}) : nothing());

    await (await bootWarming([warming('db', hangsOnce)], { timeout: '50ms' })).ready();

    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  });

  it('lets readiness pass after a failed first round when it is not required, and keeps trying', async () => {
    let fail;
    const target = jest.fn(() => new Promise((_resolve, reject) => (fail = reject)));
    const { url, ready } = await bootWarming([warming('db', target)], { required: false });
    expect((await probe(url)).code).toBe(503);

    fail(new Error('Down'));

    expect(await ready()).toEqual({ db: { warm: false, reason: 'Down' } });
    await eventually(() => target.mock.calls.length === 2);
  });

  it('runs in an app with no HTTP adapter', async () => {
    const config = { warmup: { enabled: true } };
    const { logs } = await bootApp({ adapter: 'none', config, providers: [warming('db', nothing)] });

    await eventually(() => expect(logs).toContainEqual(expect.stringContaining('"db" is warm')));
  });
});

describe('the reason that readiness shows', () => {
  it.each([
    ['Cannot reach postgres://app:p@ss/w0rd@db/orders now', 'Cannot reach postgres://*** now'],
    ['Cannot reach app:hunter2@db', 'Cannot reach ***@db'],
    ['Bad settings: host=db password=hunter2', 'Bad settings: host=db password=***'],
    ['password authentication failed for user "app"', 'password authentication failed for user "***"'],
    [
      "Access denied for user 'app'@'db' (using password: YES)",
      "Access denied for user '***'@'***' (using password: YES)",
    ],
    ["Can't connect, and won't\tretry", "Can't connect, and won't retry"],
  ])('of %p is %p', (message, reason) => {
    expect(publicReason(new Error(message))).toBe(reason);
  });

  it('is short, and is found in whatever was thrown', () => {
    expect(publicReason(new AggregateError([new Error('connect ECONNREFUSED')]))).toBe('connect ECONNREFUSED');
    expect(publicReason('Down')).toBe('Down');
    expect(publicReason(undefined)).toBe('Failed with no message');
    expect(publicReason(new Error('long '.repeat(1e6)))).toHaveLength(300);
  });
});
