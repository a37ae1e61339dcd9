import { appendFileSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, describe, expect, it } from '@jest/globals';
import { CircuitBreaker, ConcurrencyLimit, ResilienceRegistry, Retryable } from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

const folders: string[] = [];
afterEach(() => folders.splice(0).forEach((folder) => rmSync(folder, { recursive: true })));

/** A volume as Kubernetes lays it out: the file is a link through `..data`, which is swapped. */
function configMap(text: string) {
  const folder = mkdtempSync(join(tmpdir(), 'config-map-'));
  folders.push(folder);
  const swap = (next: string | undefined) => {
    const version = mkdtempSync(join(folder, '..version-'));

    if (next !== undefined) writeFileSync(join(version, 'application.yaml'), next);
    symlinkSync(version, join(folder, '..next'));
    renameSync(join(folder, '..next'), join(folder, '..data'));
  };
  swap(text);
  const file = join(folder, 'application.yaml');
  symlinkSync('..data/application.yaml', file);
  return { file, swap };
}

const yaml = ({ reports = 4, exports = 2, retries = 0, state = 'auto', more = '' } = {} as any) => `resilience:
  reload: { enabled: true }
  retry.instances.sms: { max-retries: ${retries}, delay: 0 }
  circuit-breaker.instances.sms: { state: ${state} }
  concurrency-limit.instances.reports: { limit: ${reports} }
  ${more}
app.exports: ${exports}
`;

async function bootBank(text = yaml()) {
  const clock = new ManualClock();
  const running = { reports: 0, exports: 0, ledger: 0 };
  const most = { ...running };
  const work = async (name) => {
    most[name] = Math.max(most[name], ++running[name]);
    await new Promise<void>((resolve) => clock.setTimer(resolve, 70));
    running[name]--;
  };

  class Bank {
    attempts = 0;

    @ConcurrencyLimit('reports')
    async reports() {
      await work('reports');
    }

    @ConcurrencyLimit('${app.exports}')
    async exports() {
      await work('exports');
    }

    @ConcurrencyLimit(1)
    async ledger() {
      await work('ledger');
    }

    @ConcurrencyLimit('reports')
    @CircuitBreaker('sms')
    async textReport() {
      await work('reports');
    }

    @Retryable('sms')
    @CircuitBreaker('sms')
    async text() {
      this.attempts++;
      throw errorWith({ status: 503 });
    }
  }

  const { file, swap } = configMap(text);
  const { app, url, logs } = await bootApp({ providers: [Bank], options: { file, clock } });
  const registry: ResilienceRegistry = app.get(ResilienceRegistry);
  return {
    ...{ app, clock, file, swap, logs, registry, running, most },
    bank: app.get(Bank),
    change: (next) => (swap(next), clock.advance(2000)),
    limit: () => registry.policy('concurrencyLimit', 'reports').limit,
    async gauge(name) {
      const metrics = await (await fetch(`${url}/metrics`)).text();
      return new RegExp(`^resilience_config_${name}{.*} (\\d+)$`, 'm').exec(metrics)?.[1];
    },
  };
}

it('under load, each swap holds within 2 s, no call is lost, and the lock never has two holders', async () => {
  const { bank, change, clock, running, most, registry, logs } = await bootBank();
  let isLoaded = true;
  const callAgainAndAgain = async (method) => {
    while (isLoaded) await bank[method]();
  };
  const callers = Object.keys(running).flatMap((method) => Array.from({ length: 10 }, () => callAgainAndAgain(method)));

  await change(yaml({ reports: 1 }));
  expect(running).toEqual({ reports: 1, exports: 2, ledger: 1 });
  await change(yaml({ reports: 8, exports: 5 }));
  expect(running).toEqual({ reports: 8, exports: 5, ledger: 1 });
  expect(logs.at(-1)).toContain('Changed: concurrency-limit "reports" limit, concurrency-limit "Bank.exports" limit.');

  await change(yaml({ retries: 2 }));
  const failed = bank.text().catch(() => bank.attempts);
  await clock.advance(0);
  expect(await failed).toBe(3);

  await change(yaml({ state: 'forced-open' }));
  await expect(bank.text()).rejects.toMatchObject({ name: 'CircuitOpenError' });
  expect(registry.policy('circuitBreaker', 'sms').mode).toBe('forced-open');

  isLoaded = false;
  await clock.advance(2000);
  await Promise.all(callers);
  expect(most).toEqual({ reports: 8, exports: 5, ledger: 1 });
});

it('a change that raises a limit and forces a circuit open lets no queued call through', async () => {
  const { bank, swap, registry, most, clock } = await bootBank(yaml({ reports: 1 }));
  const calls = Array.from({ length: 3 }, () => bank.textReport().catch(({ name }) => name));
  swap(yaml({ reports: 3, state: 'forced-open' }));
  registry.reload();
  await clock.advance(100);
  expect([await Promise.all(calls), most.reports]).toEqual([[undefined, 'CircuitOpenError', 'CircuitOpenError'], 1]);
});

describe('nothing changes, and the log and a gauge say why, when the file', () => {
  it.each([
    ['has a wrong value', yaml({ reports: 9, retries: 'many' }), /application.yaml:3 .*max-retries must be/],
    ['is not YAML', 'resilience: {', /application.yaml:1/],
    [
      "breaks a decorator's placeholder",
      yaml({ reports: 9, exports: 0 }),
      /Bank.exports \(reading .*application.yaml:7\)/,
    ],
    ['leaves a limit with no value', yaml().replace('{ limit: 4 }', '{ max-queue: 1 }'), /"reports" has no limit/],
    ['is empty', '', /application.yaml is empty/],
    ['holds only a comment', '# to do\n', /application.yaml is empty/],
    ['is missing', undefined, /application.yaml does not exist/],
  ])('%s', async (_what, text, reason) => {
    const { change, registry, logs, gauge, limit } = await bootBank();
    const before = registry.describe();
    await change(text);
    expect(registry.describe()).toEqual(before);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([expect.stringMatching(reason)]);
    expect(await gauge('reload_failed')).toBe('1');

    await change(yaml({ reports: 7 }));
    expect([limit(), await gauge('reload_failed')]).toEqual([7, '0']);
  });
});

it("a profile's file is read when it appears, and is not taken for removed when it is missing", async () => {
  const { file, clock, limit, logs } = await bootBank();
  const ofProfile = file.replace('.yaml', '-test.yaml');
  writeFileSync(ofProfile, 'resilience.concurrency-limit.instances.reports.limit: 6');
  await clock.advance(2000);
  rmSync(ofProfile);
  await clock.advance(2000);
  expect([limit(), logs.at(-1)]).toEqual([6, expect.stringContaining('application-test.yaml is missing')]);
});

it('a file that is being written is read once it is still', async () => {
  const { file, clock, limit } = await bootBank();
  await clock.advance(2000);
  writeFileSync(file, 'app.exports: 2\nresilience.concurrency-limit.instances.reports.limit: 1');
  for (const digit of '234') {
    await clock.advance(750);
    expect(limit()).toBe(4);
    appendFileSync(file, digit);
  }
  await clock.advance(2000);
  expect(limit()).toBe(1234);
});

it('keys that need a restart are named once, without their values, and the rest applies', async () => {
  const { change, logs, gauge, limit, registry } = await bootBank();
  const more = 'service-name: hunter2\n  retry.enabled: false\n  concurrency-limit.per-key: true';
  await change(yaml({ reports: 5, more }));
  await change(yaml({ reports: 6, more }));

  const warnings = logs.filter((line) => line.includes('restart'));
  expect(warnings).toHaveLength(1);
  expect(warnings[0]).not.toContain('hunter2');
  expect(registry.reload().needRestart.toSorted()).toEqual([
    'resilience.concurrency-limit.per-key',
    'resilience.retry.enabled',
    'resilience.service-name',
  ]);
  expect([limit(), await gauge('restart_needed')]).toEqual([6, '3']);
  expect(registry.describe().find(({ kind }) => kind === 'retry')!.enabled).toBe(true);

  await change(yaml());
  expect(await gauge('restart_needed')).toBe('0');
});

it('a new instance whose name is misspelled gets a warning, and one in another spelling applies', async () => {
  const { change, logs, registry } = await bootBank();
  await change(yaml({ more: 'concurrency-limit.instances: { raports: { limit: 1 }, bank-ledger: { max-queue: 5 } }' }));
  expect(logs.at(-1)).toContain('Nothing uses resilience.concurrency-limit.instances.raports');
  expect(logs.at(-2)).toContain('Changed: concurrency-limit "Bank.ledger" max-queue.');
  expect(registry.policy('concurrencyLimit', 'bank-ledger')).toBe(registry.policy('concurrencyLimit', 'Bank.ledger'));
});

it('an instance that would join two running locks is refused', async () => {
  class Ledger {
    @ConcurrencyLimit({ name: 'ledger-lock', limit: 1 })
    async post() {}

    @ConcurrencyLimit({ name: 'ledgerLock', limit: 1 })
    async close() {}
  }
  const { file, swap } = configMap('app: 1');
  const { app } = await bootApp({ providers: [Ledger], options: { file } });
  swap('resilience.concurrency-limit.instances.ledger-lock.max-queue: 5');
  expect(app.get(ResilienceRegistry).reload().error.message).toContain('fits both "ledger-lock" and "ledgerLock"');
});

it('with reload off nothing is watched, and reload() reads the files once', async () => {
  const unwatched = (options?) => yaml(options).replace('enabled: true', 'enabled: false');
  const { change, limit, registry, gauge } = await bootBank(unwatched());
  await change(unwatched({ reports: 9 }));
  expect([limit(), await gauge('reload_failed')]).toEqual([4, undefined]);
  expect(registry.reload()).toEqual({ changed: ['concurrency-limit "reports" limit'], needRestart: [] });
  expect(limit()).toBe(9);
});

it('a closed app watches no more', async () => {
  const { app, change, limit } = await bootBank();
  await app.close();
  await change(yaml({ reports: 9 }));
  expect(limit()).toBe(4);
});

it('describe() gives each policy with its state, its settings and where each came from', async () => {
  const { registry, file } = await bootBank(yaml({ more: 'retry.budget.ratio: 0.5' }));
  const reportOf = (kind, name) => registry.describe().find((each) => each.kind === kind && each.name === name);

  expect(reportOf('concurrencyLimit', 'Bank.exports')).toMatchObject({
    enabled: true,
    state: { limit: 2, active: 0, queued: 0 },
    settings: {
      limit: { value: 2, source: `@ConcurrencyLimit on Bank.exports (reading ${file}:7)` },
      'max-queue': { value: 100_000, source: 'default' },
    },
  });
  expect(reportOf('retry', 'sms')!.settings).toMatchObject({
    'max-retries': { value: 0, source: `${file}:3` },
    jitter: { value: '20%', source: 'default' },
    'budget.ratio': { value: 0.5, source: `${file}:6` },
    'budget.min-per-second': { value: 10, source: 'default' },
  });
  expect(reportOf('circuitBreaker', 'sms')!.state).toMatchObject({ state: 'closed', mode: 'auto', failureRate: 0 });
});
