import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Module, Post } from '@nestjs/common';
import {
  ConcurrencyLimit,
  Idempotent,
  InjectHttpClient,
  RateLimit,
  ResilienceModule,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { Job, Recurring } from 'nestjs-resilience-starter/jobs';
import { runCommand } from '../../libs/resilience/src/cli/command.js';
import { inEmptyFolder, writeFiles } from '../support/config-files.js';

inEmptyFolder();

const connect = () => {
  throw new Error('It connected.');
};

@Injectable()
class Cards {
  constructor(@InjectHttpClient('bank') _bank) {
    connect();
  }

  @Retryable({ maxRetries: 2, maxDelay: '2s' })
  @TimeLimit('${cards.timeout:3s}')
  async charge() {}
}

class Rates {
  @Retryable()
  async latest() {}
}

@Controller('reports')
class Reports {
  @Get(':id')
  get() {}
}

/** Checks an app of these parts, whose file only hands over the module. */
async function check(
  yaml: string,
  { resilience = ResilienceModule.forRoot(), providers = [], controllers = [] }: any = {},
  args = ['--json'],
) {
  @Module({ imports: [resilience], providers: [Cards, ...providers], controllers: [Reports, ...controllers] })
  class Root {}

  (globalThis as any).checkedModule = Root;
  writeFiles({ 'application.yaml': yaml, 'app.mjs': 'export const Root = globalThis.checkedModule;' });
  const { exitCode, stdout = '', stderr } = await runCommand(['check', '--app', 'app.mjs', ...args], {});
  const report = args.includes('--json') ? JSON.parse(stdout) : {};
  const mistakes = report.problems?.map(({ source, message }) => `${source} ${message}`);
  return { exitCode, stdout, stderr, mistakes, ...report };
}

const containing = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));

describe('check --app', () => {
  it('prints each guarded method with its worst case, and makes no provider', async () => {
    const providers = [{ provide: 'db', useFactory: connect }];

    const { exitCode, stdout } = await check('cards.timeout: 1s', { providers }, []);

    expect(exitCode).toBe(0);
    expect(stdout).toMatch(/Cards\.charge +3 +1s +7s$/);
  });

  it('gives the methods and routes as JSON', async () => {
    const { service, methods } = await check(`resilience:
      service-name: cards
      concurrency-limit.instances.reports.limit: 2
      routes: [{ match: 'GET /reports/:id', concurrency-limit: reports }]`);

    expect(service).toBe('cards');
    expect(methods).toEqual([
      {
        name: 'Cards.charge',
        policies: [
          { kind: 'retry', name: 'Cards.charge' },
          { kind: 'timeLimit', name: 'Cards.charge' },
        ],
        attempts: 3,
        timeLimitMs: 3000,
        worstCaseMs: 13_000,
      },
      {
        name: 'GET /reports/:id',
        policies: [{ kind: 'concurrencyLimit', name: 'reports' }],
        attempts: 1,
        timeLimitMs: null,
        worstCaseMs: null,
      },
    ]);
  });

  it.each([
    { provide: Rates, useFactory: connect },
    { provide: 'rates', useFactory: () => new Rates() },
    { provide: 'rates', useValue: new Rates() },
  ])('sees a class that a factory or a value gives (%#)', async (provider) => {
    const { methods } = await check('', { providers: [provider] });

    expect(methods.map(({ name }) => name)).toEqual(['Cards.charge', 'Rates.latest']);
  });

  it('lists the mistakes of the file, the decorators, the routes and the instances in one pass', async () => {
    class Ledger {
      @ConcurrencyLimit({ name: 'writes' })
      async write() {}

      @RateLimit({ name: 'reads' })
      async read() {}
    }

    const { exitCode, mistakes } = await check(
      `resilience:
      retry: { dealy: 1s, instances: { Cards.chrage: { delay: 1s }, reads: { delay: 1s } } }
      http.instances: { bank.base-url: 'http://bank', bnak.base-url: 'http://bank' }
      routes: [{ match: GET /report, retry: reads }, { match: GET /other, retry: reads }]`,
      { providers: [Ledger] },
    );

    expect(exitCode).toBe(1);
    expect(mistakes).toEqual(
      containing(
        'dealy is not a setting',
        '"writes" has no limit',
        '"reads" has no limit',
        '"GET /report" fits no route',
        '"GET /other" fits no route',
        'application.yaml:2 resilience.retry.instances.Cards.chrage fits nothing',
        'application.yaml:3 resilience.http.instances.bnak fits nothing',
      ),
    );
  });

  it('warns that chaos is on, and refuses a name of it that fits nothing', async () => {
    const yaml =
      'resilience.chaos: { enabled: true, instances: { Cards.charge: { error-rate: 1 }, crads: { error-rate: 1 } } }';
    expect(await check(yaml, { providers: [Cards] })).toMatchObject({
      mistakes: containing('resilience.chaos.instances.crads fits nothing'),
      warnings: containing('resilience.chaos.enabled is true'),
    });
  });

  it('reads the jobs, and opens no store', async () => {
    class Mail {
      @Job({ queue: 'bulk' })
      @Recurring({ id: 'digest', every: '1h' })
      async send() {}
    }
    const yaml = `resilience.jobs:
      url: postgres://127.0.0.1:1/jobs
      instances: { Mail.send: { retries: 1 }, Mail.sned: { retries: 1 } }
      queues: { bulk.concurrency: 1, blk.concurrency: 1 }
      recurring: { digest.every: 2h, digets.every: 2h }`;

    expect((await check(yaml, { providers: [Mail] })).mistakes).toEqual(
      containing('instances.Mail.sned fits nothing', 'queues.blk fits nothing', 'recurring.digets fits nothing'),
    );
    expect((await check('', { providers: [Mail] })).mistakes).toEqual(containing('has no jobs section'));
  });

  it('finds a shared limit with no store', async () => {
    class Sms {
      @RateLimit({ name: 'sms', limit: 1, shared: true })
      async send() {}
    }

    expect((await check('', { providers: [Sms] })).mistakes).toEqual(containing('no store in common'));
  });

  it('finds an @Idempotent that has no store', async () => {
    @Controller('payments')
    class Payments {
      @Post()
      @Idempotent({ scope: 'global' })
      pay() {}
    }

    const withStore = 'resilience.idempotency.url: redis://127.0.0.1:1';
    expect((await check('', { controllers: [Payments] })).mistakes).toEqual(containing('no store for its keys'));
    expect((await check(withStore, { controllers: [Payments] })).mistakes).toEqual([]);
  });

  it('finds an @Idempotent that is on no route', async () => {
    class Ledger {
      @Idempotent({ scope: 'global' })
      post() {}
    }

    expect((await check('', { providers: [Ledger] })).mistakes).toEqual(containing('only for an HTTP route'));
  });

  it('only warns of an instance that code may ask the registry for', async () => {
    class Exports {
      constructor(@Inject(ResilienceRegistry) _registry) {}
    }

    expect(await check('resilience.retry.instances.exports.delay: 1s', { providers: [Exports] })).toMatchObject({
      exitCode: 0,
      warnings: containing('resilience.retry.instances.exports'),
    });
  });

  it('refuses a second spelling of an instance, as the start does, though code may ask the registry', async () => {
    class Exports {
      constructor(@Inject(ResilienceRegistry) _registry) {}
    }
    const yaml = 'resilience.retry.instances: { Cards.charge: { delay: 1s }, cards-charge: { delay: 2s } }';

    expect((await check(yaml, { providers: [Exports] })).mistakes).toEqual(containing('which both fit "Cards.charge"'));
  });

  it("holds the methods to what a platform's defaults require", async () => {
    const defaults = { require: { timeLimit: true, worstCase: '10s' }, retry: { instances: { other: { delay: 1 } } } };

    const { mistakes, methods } = await check('', {
      resilience: ResilienceModule.forRoot({ defaults }),
      providers: [Rates],
    });

    expect(mistakes).toEqual(
      containing(
        'forRoot({ defaults }) resilience.require.worst-case is 10s, but the worst case of Cards.charge is 13s',
        'Rates.latest has no time limit',
        'the worst case of Rates.latest is unbounded',
      ),
    );
    expect(methods).toHaveLength(2);
  });

  it.each([
    [{}, containing('open to anyone')],
    [{ authorize: () => true }, []],
  ])("takes forRoot's authorize for a dashboard's credentials (%#)", async (options, expected) => {
    const yaml = 'resilience.jobs: { url: embedded, dashboard.enabled: true }';

    expect((await check(yaml, { resilience: ResilienceModule.forRoot(options) })).mistakes).toEqual(expected);
  });

  it("does not run forRootAsync's factory, and says what it could not check", async () => {
    const resilience = ResilienceModule.forRootAsync({ useFactory: connect });

    expect(await check('resilience.retry.delay: 1s', { resilience })).toMatchObject({
      exitCode: 0,
      warnings: containing('come from a factory'),
    });
  });

  it.each([
    ['missing.js', undefined, 'is not a file'],
    ['main.mjs', 'await NestFactory.create(AppModule);', 'would start the app'],
    ['none.mjs', 'export const port = 1;', 'must export one module'],
    ['throws.mjs', 'throw new Error("No postgres://app:hunter2@db");', 'cannot be loaded'],
  ])('refuses %s', async (file, text, cause) => {
    if (text) writeFiles({ [file]: text });

    const { exitCode, stderr } = await runCommand(['check', '--app', file], {});

    expect([exitCode, stderr]).toEqual([1, expect.stringContaining(`${file} ${cause}`)]);
    expect(stderr).not.toContain('hunter2');
  });
});
