import { connect } from 'node:net';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { ConfigModule } from '@nestjs/config';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  CircuitStateChangedEvent,
  ConcurrencyLimit,
  currentAttempt,
  MethodRetryEvent,
  RateLimit,
  ResilienceEvents,
  ResilienceModule,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { filter, map } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { freePort } from '../support/servers.mjs';

/** A provider named `Service`, whose method `call(work)` has these decorators. */
function service(...decorators) {
  class Service {
    async call(work) {
      return work();
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Service.prototype, 'call');
  Object.defineProperty(Service.prototype, 'call', Reflect.decorate(decorators, Service.prototype, 'call', descriptor));
  return Service;
}

async function boot(type, given: any = {}) {
  const clock = new ManualClock();
  const booted = await bootApp({
    adapter: 'none',
    ...given,
    options: { clock, ...given.options },
    providers: [type, ...(given.providers ?? [])],
  });
  /** The waits between the attempts of a call that always throws this. */
  const waits = async (error: unknown = new Error()) => {
    const times: number[] = [];
    const call = booted.app.get(type).call(() => {
      times.push(clock.now());
      throw error;
    });
    await Promise.allSettled([call, clock.advance(600_000)]);
    return times.slice(1).map((time, at) => time - times[at]!);
  };
  return { ...booted, clock, waits, registry: booted.app.get(ResilienceRegistry) };
}

const variables = { ...process.env };
afterEach(() => void (process.env = { ...variables }));

describe("a policy's options", () => {
  it('come from the defaults, the section, the decorator and the instance, later winning', async () => {
    const retry = { maxAttempts: 3, multiplier: 2, jitter: 0, delay: 10 };
    const tuned = { ...retry, instances: { 'Service.call': { initialIntervalMs: 30 } } };
    expect(await (await boot(service(Retryable()))).waits()).toEqual([1000, 1000, 1000]);
    expect(await (await boot(service(Retryable()), { config: { retry } })).waits()).toEqual([10, 20]);
    expect(await (await boot(service(Retryable({ delay: 20 })), { config: { retry } })).waits()).toEqual([20, 40]);
    expect(await (await boot(service(Retryable({ delay: 20 })), { config: { retry: tuned } })).waits()).toEqual([
      30, 60,
    ]);
  });

  it('can be reconfigured by an environment variable, for a default name too', async () => {
    process.env.RESILIENCE_RETRY_INSTANCES_SERVICE_CALL_MAX_ATTEMPTS = '2';
    const { waits, logs } = await boot(service(Retryable({ maxRetries: 5 })));
    expect(await waits()).toEqual([1000]);
    expect(logs.filter((line) => line.startsWith('warn: Nothing'))).toEqual([]);
  });

  it('have a jitter of 20% only where the delay comes from the config', async () => {
    const config = { retry: { delay: 1000, maxRetries: 1 } };
    expect(await (await boot(service(Retryable({ random: () => 0 })), { config })).waits()).toEqual([800]);
    expect(await (await boot(service(Retryable({ random: () => 0, delay: 1000 })), { config })).waits()).toEqual([
      1000,
    ]);
  });

  it("merge a budget's keys across layers", async () => {
    const config = { retry: { budget: { ratio: 0 } } };
    const { waits } = await boot(service(Retryable({ budget: { minPerSecond: '${floor:0.2}' } })), { config });
    expect(await waits()).toHaveLength(2);
  });

  it("work from a Spring service's file, unchanged", async () => {
    const port = await freePort();
    const refused = await new Promise((resolve) => connect(port, '127.0.0.1').on('error', resolve));
    const { waits } = await boot(service(Retryable()), { options: { file: 'test/registry/fixtures/bank.yaml' } });
    for (const error of [refused, Object.assign(new Error('deadlock detected'), { code: '40P01' })]) {
      const [first, second, ...more] = await waits(error);
      expect([Math.abs(first! - 200) <= 40, Math.abs(second! - 400) <= 80, more]).toEqual([true, true, []]);
    }
    expect(await waits(new Error('plain'))).toEqual([]);
  });

  it("fill placeholders from the environment, the app's ConfigService, or their default", async () => {
    const limitWith = async (given = {}) =>
      (await boot(service(ConcurrencyLimit('${app.sms.concurrency:10}')), given)).registry.policy(
        'concurrencyLimit',
        'Service.call',
      ).limit;
    const imports = [
      ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => ({ app: { sms: { concurrency: 4 } } })] }),
    ];
    expect([await limitWith(), await limitWith({ imports })]).toEqual([10, 4]);
    process.env.APP_SMS_CONCURRENCY = '2';
    expect(await limitWith({ imports })).toBe(2);
  });

  it.each([
    [Retryable({ maxRetries: -1 }), /@Retryable on Service\.call: maxRetries must be/],
    [Retryable({ atempts: 3 } as any), /atempts is not an option/],
    [Retryable({ includes: ['com.acme.Oops'] }), /includes must be/],
    [TimeLimit('3 seconds'), /@TimeLimit on Service\.call: duration must be a duration/],
    [ConcurrencyLimit('${app.unset}'), /@ConcurrencyLimit on Service\.call: limit needs \$\{app\.unset\}/],
    [RateLimit('sms'), /"sms" has no limit.*resilience\.rate-limit\.instances\.sms/],
  ])('stop the start when wrong, saying where (%#)', async (decorator, message) => {
    await expect(boot(service(decorator))).rejects.toThrow(message);
  });
});

describe('names', () => {
  it('make one limit of many methods, wherever its options are given', async () => {
    const [joiner, definer, twin] = [
      service(ConcurrencyLimit('db')),
      service(ConcurrencyLimit({ name: 'db', limit: 1, maxWait: '2s' })),
      service(ConcurrencyLimit({ name: 'db', limitString: '1', maxWait: 2000 })),
    ];
    const { app, registry, clock } = await boot(joiner, { providers: [definer, twin] });
    const calls = [joiner, definer, twin].map((type) => app.get(type).call(() => clock.advance(0)));
    expect(registry.policy('concurrencyLimit', 'db')).toMatchObject({ active: 1, queued: 2 });
    await Promise.all(calls);
  });

  it('stop the start when their options conflict, or when two classes share a default', async () => {
    const conflicting = [1, 2].map((limit) => service(ConcurrencyLimit({ name: 'db', limit })));
    await expect(bootApp({ providers: conflicting })).rejects.toThrow(/"db" has conflicting options .*: limit\./);
    const twins = [1, 2].map(() => service(CircuitBreaker()));
    await expect(bootApp({ providers: twins })).rejects.toThrow(/Two classes are named Service/);
  });

  it('share nothing between two apps', async () => {
    const type = service(CircuitBreaker('sms'));
    const [one, other] = [await boot(type), await boot(type)];
    one.app.get(CircuitBreakerRegistry).get('sms').forceOpen();
    await expect(one.app.get(type).call(() => 1)).rejects.toMatchObject({ name: 'CircuitOpenError', policy: 'sms' });
    expect(await other.app.get(type).call(() => 1)).toBe(1);
  });

  it('reach policies and pipelines through the registries, and a typo throws', async () => {
    const instances = (options) => ({ instances: { cards: options } });
    const config = {
      retry: instances({ maxRetries: 1, delay: 0 }),
      circuitBreaker: instances({ minimumNumberOfCalls: 2 }),
      timeLimit: instances({ duration: 50 }),
      rateLimit: instances({ limit: 9 }),
    };
    const { app, registry, clock } = await boot(service(Retryable()), { config });
    const hung = registry
      .pipeline('cards')
      .execute(() => new Promise(() => {}))
      .catch((error) => error.name);
    await clock.advance(100);
    expect([await hung, registry.policy('circuitBreaker', 'cards').state]).toEqual(['TimeLimitExceededError', 'open']);
    expect(registry.pipeline('cards')).toBe(registry.pipeline('cards'));
    expect(registry.pipeline('Service.call').name).toBe('Service.call');
    expect(
      [
        registry.policy('retry', 'cards'),
        registry.policy('timeLimit', 'cards'),
        registry.policy('rateLimit', 'cards'),
      ].map(({ name }) => name),
    ).toEqual(['cards', 'cards', 'cards']);
    expect(() => app.get(CircuitBreakerRegistry).get('crads')).toThrow(/circuit-breaker\.instances is named "crads"/);
    expect(() => registry.pipeline('crads')).toThrow('No policy is named "crads".');
  });

  it('get a warning when the config has one that nothing uses', async () => {
    const config = { circuitBreaker: { instances: { sms: { state: 'forced-open' }, smss: { state: 'auto' } } } };
    const { logs, registry } = await boot(service(CircuitBreaker('sms')), { config });
    expect(registry.policy('circuitBreaker', 'sms').state).toBe('open');
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([
      expect.stringContaining('circuit-breaker.instances.smss.'),
    ]);
  });
});

describe('the module', () => {
  it('turns a feature off for decorators too, and warns of each lock that goes', async () => {
    const off = { enabled: false };
    const config = { retry: off, concurrencyLimit: off, circuitBreaker: off, timeLimit: off, rateLimit: off };
    const type = service(
      Retryable(),
      ConcurrencyLimit(1),
      CircuitBreaker({ state: 'forced-open' }),
      TimeLimit(1),
      RateLimit('sms'),
    );
    const { app, waits, logs, clock, registry } = await boot(type, { config });
    expect(await waits()).toEqual([]);
    const nested = () => app.get(type).call(() => clock.advance(10).then(() => 'done'));
    expect(await app.get(type).call(nested)).toBe('done');
    expect(await registry.policy('circuitBreaker', 'Service.call').execute(() => 'let by')).toBe('let by');
    expect(app.get(CircuitBreakerRegistry).all()).toEqual([]);
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([
      expect.stringContaining('removes the lock "Service.call"'),
    ]);
  });

  it('refuses to be imported twice', async () => {
    await expect(bootApp({ adapter: 'none', imports: [ResilienceModule.forRoot()] })).rejects.toThrow('imported twice');
  });

  it('says how to import it when forRoot is left out, in the root module or in another', async () => {
    await expect(bootApp({ resilience: ResilienceModule })).rejects.toThrow('Import ResilienceModule.forRoot() once');
    await expect(bootApp({ imports: [ResilienceModule] })).rejects.toThrow('Import ResilienceModule.forRoot() once');
  });

  it.each([
    [[Retryable(), TimeLimit('30s')], /Service\.call +4 +30s +5m$/],
    [[Retryable({ maxRetries: 1 })], /Service\.call +2 +none +unbounded +<- retries with no time limit in sight$/],
    [[ConcurrencyLimit(1), TimeLimit(500)], /1 +500ms +500ms \+ its queue$/],
    [[RateLimit({ limit: 1 }), ConcurrencyLimit({ limit: 1, maxWait: '54s' }), TimeLimit('1s')], / 1m$/],
    [[Retryable({ maxRetries: Infinity, maxDuration: '10s' }), TimeLimit('2s')], / 12s$/],
    [[Retryable({ maxRetries: 3599, maxDelay: '1s' }), TimeLimit('1s')], / 1h 59m 59s$/],
    [[Retryable({ delay: 500, maxDelay: 1401 }), TimeLimit('1s')], / 8\.21s$/],
  ])("logs each method's worst case at start (%#)", async (decorators, row) => {
    const { logs } = await boot(service(...decorators));
    expect(logs.filter((line) => line.includes('Worst case'))).toEqual([expect.stringMatching(row)]);
  });
});

describe('events', () => {
  const type = () =>
    service(
      Retryable({ maxRetries: 2, delay: 500, multiplier: 2 }),
      CircuitBreaker({ name: 'db', minimumNumberOfCalls: 3 }),
    );

  it('are published, and logged without the messages of their errors', async () => {
    const { app, waits, logs } = await boot(type());
    const events: unknown[] = [];
    app.get(ResilienceEvents).events$.subscribe((event) => events.push(event));
    const cause = Object.assign(new Error('postgres://app:hunter2@db'), { code: 'ECONNRESET' });
    await waits(new TypeError('hunter2', { cause }));
    expect(events.map((event) => event!.constructor)).toEqual([
      MethodRetryEvent,
      MethodRetryEvent,
      CircuitStateChangedEvent,
      MethodRetryEvent,
    ]);
    await waits();
    expect(logs.filter((line) => line.startsWith('warn')).slice(0, 4)).toEqual([
      'warn: Service.call attempt 1 failed (TypeError, Error, ECONNRESET); retrying in 500ms',
      'warn: Service.call attempt 2 failed (TypeError, Error, ECONNRESET); retrying in 1s',
      expect.stringMatching(
        /^warn: Circuit breaker "db" went .* to open .* Last errors: TypeError, Error, ECONNRESET\. /,
      ),
      'warn: Service.call attempt 3 failed (TypeError, Error, ECONNRESET); giving up',
    ]);
  });

  it('survive subscribers that throw or reject, after operators too', async () => {
    const guarded = type();
    const { app, clock } = await boot(guarded);
    const { events$ } = app.get(ResilienceEvents);
    const warn = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    let heard = 0;
    const faulty = () => {
      heard++;
      throw new Error('a faulty listener');
    };
    events$.subscribe(faulty);
    events$.pipe(filter(() => true)).subscribe({ next: async () => faulty() });
    events$.pipe(map(faulty)).subscribe();
    events$.pipe(map(faulty)).subscribe({ error: faulty });
    const call = app.get(guarded).call(() => (currentAttempt()!.attempt < 3 ? Promise.reject(new Error()) : 'ok'));
    await clock.advance(1500);
    // rxjs would rethrow from a timer.
    await new Promise((resolve) => setTimeout(resolve, 10));
    expect([await call, heard]).toEqual(['ok', 9]);
    expect(warn).toHaveBeenCalledTimes(4);
    warn.mockRestore();
  });
});
