import { describe, expect, it, jest } from '@jest/globals';
import {
  Controller,
  Get,
  Global,
  Inject,
  Injectable,
  Module,
  Param,
  Scope,
  SetMetadata,
  UseGuards,
} from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { ApiOperation, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Test } from '@nestjs/testing';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  ConcurrencyLimit,
  currentAttempt,
  RateLimit,
  ResilienceModule,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { bootApp, captureLogs } from '../support/boot.js';

const orders = (items) =>
  items.length < 2
    ? [items]
    : items.flatMap((item, at) => orders(items.toSpliced(at, 1)).map((rest) => [item, ...rest]));

function stack(type, key, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, key);
  Object.defineProperty(type.prototype, key, Reflect.decorate(decorators, type.prototype, key, descriptor));
}

function succeedOnAttempt(wanted) {
  if (currentAttempt()!.attempt < wanted) throw new Error('not yet');
  return currentAttempt()!.attempt;
}

// Only the config can make this pass, so it passes only on an object that is bound to its app.
const retryFromConfig = { retry: { instances: { flaky: { maxRetries: 2, delay: 0 } } } };

class Flaky {
  @Retryable('flaky')
  async call() {
    return succeedOnAttempt(3);
  }
}

describe('decorators in every order', () => {
  it('keep one order of policies', async () => {
    const decorators = (name) => [
      Retryable({ name, maxRetries: 5, delay: 0 }),
      RateLimit({ name, limit: 100 }),
      ConcurrencyLimit({ name, limit: 1 }),
      CircuitBreaker({ name, minimumNumberOfCalls: 2 }),
      TimeLimit({ name, duration: 5 }),
    ];
    const providers = orders([0, 1, 2, 3, 4]).map((order) => {
      class Slow {
        calls = 0;
        call() {
          this.calls++;
          return new Promise((resolve) => currentAttempt()!.signal.addEventListener('abort', resolve));
        }
      }
      stack(
        Slow,
        'call',
        order.map((at) => decorators(order.join(''))[at]),
      );
      return Slow;
    });
    const { app } = await bootApp({ adapter: 'none', config: retryFromConfig, providers });
    expect(providers).toHaveLength(120);
    // Each attempt times out, the breaker sees both, and the retry stops at its refusal.
    for (const type of providers) {
      await expect(app.get(type).call()).rejects.toMatchObject({ name: 'CircuitOpenError' });
      expect(app.get(type).calls).toBe(2);
    }
  });

  it.each(['singleton', 'request-scoped', 'inherited'])(
    "keep a %s controller's route, guard, metadata and docs",
    async (kind) => {
      class Doorman {
        canActivate(context) {
          const role = Reflect.getMetadata('role', context.getHandler());
          return role !== undefined && context.switchToHttp().getRequest().headers.role === role;
        }
      }
      const controllers = orders([0, 2, 3, 4, 5]).map((others, nth) => {
        // The second policy takes each place in turn.
        const order = others.toSpliced(nth % 6, 0, 1);
        const name = order.join('');
        class Base {
          async read(id) {
            return `${this.constructor.name} ${id} ${succeedOnAttempt(3)}`;
          }
        }
        Param('id')(Base.prototype, 'read', 0);
        const decorators = [
          Retryable('flaky'),
          TimeLimit({ name: 'long', duration: '1m' }),
          Get(':id'),
          UseGuards(Doorman),
          SetMetadata('role', 'nurse'),
          ApiOperation({ summary: name }),
        ];
        stack(
          Base,
          'read',
          order.map((at) => decorators[at]),
        );
        const type = kind === 'inherited' ? class extends Base {} : Base;
        Object.defineProperty(type, 'name', { value: `C${name}` });
        Controller({ path: name, scope: kind === 'request-scoped' ? Scope.REQUEST : Scope.DEFAULT })(type);
        return { name, type };
      });
      const { app, url } = await bootApp({ config: retryFromConfig, controllers: controllers.map(({ type }) => type) });
      const { paths } = SwaggerModule.createDocument(app, new DocumentBuilder().build());
      expect(controllers).toHaveLength(120);
      for (const { name } of controllers) {
        const [refused, served] = await Promise.all(
          [{}, { role: 'nurse' }].map((headers) => fetch(`${url}/${name}/7`, { headers })),
        );
        expect([refused!.status, await served!.text()]).toEqual([403, `C${name} 7 3`]);
        expect(paths[`/${name}/{id}`]!.get!.summary).toBe(name);
        await refused!.text();
      }
    },
  );

  it('keep a schedule and metadata on singleton, factory-made and inherited providers', async () => {
    const cases = ['class', 'factory', 'inherited'].flatMap((kind) =>
      orders([0, 1, 2, 3]).map((order) => {
        const name = `${kind}${order.join('')}`;
        class Base {
          result;
          async tick() {
            this.result = succeedOnAttempt(3);
          }
        }
        const decorators = [
          Retryable('flaky'),
          CircuitBreaker(name),
          Cron('0 0 1 1 *', { name, waitForCompletion: true }),
          SetMetadata('tag', name),
        ];
        stack(
          Base,
          'tick',
          order.map((at) => decorators[at]),
        );
        const type = kind === 'inherited' ? class extends Base {} : Base;
        return { name, provide: name, ...(kind === 'factory' ? { useFactory: () => new type() } : { useClass: type }) };
      }),
    );
    const { app } = await bootApp({
      adapter: 'none',
      config: retryFromConfig,
      imports: [ScheduleModule.forRoot()],
      providers: cases,
    });
    for (const { name } of cases) {
      await app.get(SchedulerRegistry).getCronJob(name).fireOnTick();
      expect([app.get(name).result, Reflect.getMetadata('tag', app.get(name).tick)]).toEqual([3, name]);
    }
  });

  it("put every policy outside another library's wrapper that stands between them", async () => {
    const seen: string[] = [];
    const Transactional = (_target, _key, descriptor) => {
      const original = descriptor.value;
      descriptor.value = function (...args) {
        seen.push(`begin ${currentAttempt()?.attempt}`);
        return original.apply(this, args);
      };
    };
    class Ledger {
      @Retryable({ delay: 0 })
      @Transactional
      @ConcurrencyLimit(1)
      async post(_amount, _account) {
        return succeedOnAttempt(2);
      }
    }
    const { app } = await bootApp({ adapter: 'none', providers: [Ledger] });
    expect(await app.get(Ledger).post()).toBe(2);
    expect(seen).toEqual(['begin 1', 'begin 2']);
  });
});

describe('a decorated method', () => {
  it('lets ten parallel calls through a limit of two, in order', async () => {
    class Reports {
      inside = 0;
      most = 0;
      started: number[] = [];
      @ConcurrencyLimit(2)
      async build(n) {
        this.started.push(n);
        this.most = Math.max(this.most, ++this.inside);
        await new Promise((resolve) => setTimeout(resolve, 5));
        this.inside--;
        return n;
      }
    }
    const { app } = await bootApp({ providers: [Reports] });
    const reports = app.get(Reports);
    const numbers = [...Array(10).keys()];
    expect(await Promise.all(numbers.map((n) => reports.build(n)))).toEqual(numbers);
    expect(reports).toMatchObject({ started: numbers, most: 2 });
    expect([reports.build.name, reports.build.length]).toEqual(['build', 1]);
  });

  it('gives each request its own this, under one limit for them all', async () => {
    let inside = 0;
    @Injectable({ scope: Scope.REQUEST })
    class Session {
      constructor(@Inject(REQUEST) private readonly request: any) {}
      @Retryable('flaky')
      @ConcurrencyLimit(1)
      async user() {
        inside++;
        await new Promise((resolve) => setTimeout(resolve, 1));
        const together = inside--;
        succeedOnAttempt(2);
        return `${this.request.params.name} ${together}`;
      }
    }
    @Controller()
    class Users {
      constructor(private readonly session: Session) {}
      @Get('users/:name')
      read() {
        return this.session.user();
      }
    }
    const { url } = await bootApp({ config: retryFromConfig, providers: [Session], controllers: [Users] });
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const answers = await Promise.all(names.map(async (name) => (await fetch(`${url}/users/${name}`)).text()));
    expect(answers).toEqual(names.map((name) => `${name} 1`));
  });

  it('is guarded while the app starts: through this, from a factory, and from any onModuleInit', async () => {
    const results: number[] = [];
    class Early extends Flaky {
      async onModuleInit() {
        results.push(await this.call());
      }
    }
    @Global()
    @Module({
      providers: [
        Early,
        { provide: 'made', useFactory: () => new Early() },
        { provide: 'given', useValue: new Early() },
      ],
    })
    class EarlyModule {}
    const providers = [
      Flaky,
      { provide: 'product', useFactory: () => new Flaky() },
      {
        provide: 'key',
        inject: [Flaky, 'product'],
        useFactory: async (one, other) => results.push(await one.call(), await other.call()),
      },
    ];
    await bootApp({
      resilience: EarlyModule,
      imports: [ResilienceModule.forRoot({ config: retryFromConfig })],
      providers,
    });
    expect(results).toEqual([3, 3, 3, 3, 3]);
  });

  it('is guarded on transient, frozen, proxied and lazily loaded providers', async () => {
    @Injectable()
    class Consumer {
      constructor(
        @Inject('transient') readonly transient: Flaky,
        @Inject('transient class') readonly other: Flaky,
      ) {}
    }
    class Late extends Flaky {}
    @Module({ providers: [Late] })
    class LateModule {}
    const providers = [
      Consumer,
      Flaky,
      { provide: 'transient', scope: Scope.TRANSIENT, useFactory: () => new Flaky() },
      { provide: 'transient class', scope: Scope.TRANSIENT, useClass: Flaky },
      { provide: 'frozen', useFactory: () => Object.freeze(new Flaky()) },
    ];
    const { app } = await bootApp({ config: retryFromConfig, providers });
    const late = (await app.get(LazyModuleLoader).load(() => LateModule)).get(Late);
    const { transient, other } = app.get(Consumer);
    for (const flaky of [transient, other, app.get('frozen'), new Proxy(app.get(Flaky), {}), late]) {
      expect(await flaky.call()).toBe(3);
    }
    expect(Object.keys(app.get(Flaky))).toEqual([]);
  });

  it('has a breaker for each class that inherits it, and keeps its own name when called through super', async () => {
    class Client {
      @CircuitBreaker()
      @ConcurrencyLimit(1)
      async send() {
        return 'sent';
      }
    }
    class Sms extends Client {}
    class Mail extends Client {
      @ConcurrencyLimit(1)
      override async send() {
        return `${await super.send()} by mail`;
      }
    }
    const { app } = await bootApp({ adapter: 'none', providers: [Sms, Mail] });
    expect(await app.get(Mail).send()).toBe('sent by mail');
    expect(
      app
        .get(CircuitBreakerRegistry)
        .all()
        .map(({ name }) => name),
    ).toEqual(['Sms.send', 'Client.send']);
  });

  it('works under forRootAsync, even on a provider that its factory injects', async () => {
    class Vault extends Flaky {
      @Retryable({ delay: 0 })
      async read() {
        succeedOnAttempt(2);
        return retryFromConfig;
      }
    }
    @Module({ providers: [Vault], exports: [Vault] })
    class VaultModule {}
    const useFactory = async (vault) => ({ config: await vault.read() });
    const resilience = ResilienceModule.forRootAsync({ imports: [VaultModule], inject: [Vault], useFactory });
    const { app } = await bootApp({ resilience });
    expect(await app.get(Vault).call()).toBe(3);
  });

  it('is refused twice on one method, and on what is no method', () => {
    class Twice {
      async call() {}
    }
    expect(() => stack(Twice, 'call', [Retryable(), Retryable()])).toThrow('Twice.call has @Retryable twice.');
    expect(() => (TimeLimit(5) as any)(Twice.prototype, 'field')).toThrow('@TimeLimit goes on a method.');
  });
});

describe('an object that Nest never bound', () => {
  class Plain {
    @Retryable({ maxRetries: 1, delay: 0 })
    @CircuitBreaker({ minimumNumberOfCalls: 2 })
    async written(wanted) {
      return succeedOnAttempt(wanted);
    }

    @Retryable({ delay: 0 })
    static async shared() {
      return succeedOnAttempt(2);
    }
  }

  it("gets its decorators' own options, with fresh state for each object of a unit test", async () => {
    const first = new Plain();
    await expect(first.written(9)).rejects.toThrow('not yet');
    await expect(first.written(1)).rejects.toMatchObject({ name: 'CircuitOpenError' });
    expect(await new Plain().written(1)).toBe(1);
    expect(await Plain.shared()).toBe(2);
    const { written } = new Plain();
    expect(await written(1)).toBe(1);
  });

  it('skips what needs config, with one warning, when no app is running', async () => {
    class Client {
      @Retryable({ maxRetries: '${retries:1}', delay: 0 })
      @CircuitBreaker('sms')
      @ConcurrencyLimit('${app.concurrency}')
      @TimeLimit()
      async send() {
        return succeedOnAttempt(2);
      }
    }
    await (await bootApp()).app.close();
    const { logs } = captureLogs();
    expect([await new Client().send(), await new Client().send()]).toEqual([2, 2]);
    expect(logs).toEqual([expect.stringMatching(/^warn: No app is running, so Client\.send .*@CircuitBreaker/)]);
  });

  it('refuses what needs config when its decorator comes from another copy of this package', async () => {
    let copy;
    await jest.isolateModulesAsync(async () => {
      copy = await import('../../libs/resilience/src/decorators/policy.decorators.js');
    });
    class CompanyClient {
      @copy.CircuitBreaker('sms')
      async send() {}
    }
    const { app } = await bootApp({ adapter: 'none', providers: [CompanyClient] });
    await expect(app.get(CompanyClient).send()).rejects.toThrow('two copies');
  });

  it('refuses what needs config while an app is running, from a constructor too', async () => {
    class Eager extends Flaky {
      result = this.call().catch((error) => error.message);
    }
    const { app } = await bootApp({ config: retryFromConfig, providers: [Eager] });
    await expect(new Flaky().call()).rejects.toThrow(/Flaky\.call needs the app's config for @Retryable/);
    expect(await app.get(Eager).result).toMatch(/not from a constructor/);
    expect(await app.get(Eager).call()).toBe(3);
  });

  it("shares a limit among a request-scoped factory's products while an app is running", async () => {
    class Product {
      @ConcurrencyLimit({ limit: 1, maxQueue: 0 })
      async call() {}
    }
    await bootApp();
    const results = await Promise.allSettled([new Product().call(), new Product().call()]);
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
  });

  it('works in a testing module that has no ResilienceModule, with an automocker too', async () => {
    const module = await Test.createTestingModule({ providers: [Plain] })
      .useMocker(() => ({}))
      .compile();
    expect(await module.get(Plain).written(1)).toBe(1);
  });
});
