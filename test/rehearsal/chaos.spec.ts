import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, jest } from '@jest/globals';
import {
  CircuitBreaker,
  classify,
  ConcurrencyLimit,
  Fallback,
  loadResilienceConfig,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import { defer, firstValueFrom, type Observable, of } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { observe } from '../support/harness.js';

class Cards {
  runs = 0;

  @CircuitBreaker({ name: 'cards', minimumNumberOfCalls: 1_000_000 })
  async balance() {
    return ++this.runs;
  }

  @Retryable({ maxRetries: 2, delay: 0 })
  async list() {
    return ++this.runs;
  }

  @Retryable({ maxRetries: 2, delay: 0, idempotent: false })
  async charge() {
    return ++this.runs;
  }

  @Fallback(() => 'cached')
  @ConcurrencyLimit(1)
  @TimeLimit('2s')
  async rates() {
    return ++this.runs;
  }

  @TimeLimit({ duration: '2s', observable: true })
  watch(): Observable<number> {
    return defer(() => of(++this.runs));
  }
}

function fileWith(chaos: object) {
  const folder = mkdtempSync(join(tmpdir(), 'chaos-'));
  afterTest(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'application.yaml');
  const write = (next: object) => writeFileSync(file, `resilience:\n  chaos: ${JSON.stringify(next)}\n`);
  write(chaos);
  return { file, write };
}

async function boot(chaos: object, options = {}) {
  const { file, write } = fileWith(chaos);
  const { app, url, logs } = await bootApp({ providers: [Cards], options: { file, ...options } });
  const reload = (next: object) => (write(next), app.get(ResilienceRegistry).reload());
  const metric = async (series: string) => {
    const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
    return lines.filter((line) => line.startsWith(`resilience_chaos_${series}`));
  };
  return { app, cards: app.get(Cards) as Cards, logs, reload, metric };
}

const on = (name: string, faults: object, more = {}) => ({ enabled: true, instances: { [name]: faults }, ...more });
const errorOf = (call: Promise<unknown>) => call.then(undefined, (error) => error) as Promise<any>;
const inHours = (hours: number) => new Date(Date.now() + hours * 3_600_000).toISOString();

describe('an injected fault', () => {
  it('is a 503 that each attempt meets, without running the method, and that the log calls injected', async () => {
    const { cards, logs, metric } = await boot(on('Cards.list', { 'error-rate': '100%' }));
    const error = await errorOf(cards.list());

    expect(error.message).toBe('A 503 was injected into Cards.list.');
    expect(classify(error)).toEqual(classify({ status: 503 }));
    expect(cards.runs).toBe(0);
    expect(logs).toContainEqual(expect.stringContaining('InjectedFaultError, 503'));
    expect(await metric('faults_total')).toContainEqual(expect.stringMatching(/outcome="error".* 3$/));
  });

  it('is a lost reply after the method has run, which only a call with no mark repeats', async () => {
    const lost = { 'lost-reply-rate': 1 };
    const { cards } = await boot({ enabled: true, instances: { 'Cards.charge': lost, 'Cards.list': lost } });

    expect(classify(await errorOf(cards.charge()))).toMatchObject({ transient: true, uncertain: true });
    expect(cards.runs).toBe(1);
    await errorOf(cards.list());
    expect(cards.runs).toBe(4);
  });

  it("loses a stream's value too", async () => {
    const { cards } = await boot(on('Cards.watch', { 'lost-reply-rate': 1 }));
    await expect(firstValueFrom(cards.watch())).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect(cards.runs).toBe(1);
  });

  it('is a latency, which ends with the time limit and gives back its permit', async () => {
    const clock = new ManualClock();
    const { cards, reload } = await boot(on('Cards.rates', { 'latency-rate': 1, latency: '1h' }), { clock });
    const slow = observe(cards.rates());
    await clock.advance(2000);
    expect([slow.value, cards.runs]).toEqual(['cached', 0]);

    reload(on('Cards.rates', { 'latency-rate': 1, latency: '1s' }));
    const late = observe(cards.rates());
    await clock.advance(999);
    expect(cards.runs).toBe(0);
    await clock.advance(1);
    expect(late.value).toBe(1);
  });

  it('comes at its rate', async () => {
    const { cards } = await boot(on('cards', { 'error-rate': '10%', 'lost-reply-rate': 0.3 }));
    const answers = await Promise.all(Array.from({ length: 5000 }, () => errorOf(cards.balance())));
    const shareOf = (fits) => answers.filter(fits).length / answers.length;

    // Each margin is over seven standard deviations.
    expect(shareOf(({ status }) => status === 503)).toBeCloseTo(0.1, 1);
    expect(shareOf(({ code }) => code === 'ECONNRESET')).toBeCloseTo(0.3, 1);
  });

  it("goes by a policy's name in any spelling, unless the method has its own entry", async () => {
    const { app, cards, reload } = await boot(on('CARDS', { 'error-rate': 1 }));
    await expect(cards.balance()).rejects.toThrow('injected');
    const named = app.get(ResilienceRegistry).pipeline('cards');
    await expect(named.execute(() => 'ran')).rejects.toThrow('injected');
    expect(await cards.list()).toBe(1);

    reload({ enabled: true, instances: { cards: { 'error-rate': 1 }, 'Cards.balance': { 'error-rate': 0 } } });
    expect(await cards.balance()).toBe(2);
  });
});

describe('a name whose policies are on several methods', () => {
  class Texts {
    @ConcurrencyLimit({ name: 'sms', limit: 5 })
    async checkAndSend() {
      await this.send();
    }

    @CircuitBreaker({ name: 'sms', minimumNumberOfCalls: 2 })
    async send() {}

    @CircuitBreaker('sms')
    @TimeLimit({ name: 'sms', duration: '1s' })
    async balance() {}
  }

  const bootTexts = () =>
    bootApp({ providers: [Texts], config: { chaos: on('sms', { errorRate: 1 }) }, adapter: 'none' });

  it('has its faults inside them all, so that they reach its breaker', async () => {
    const texts = (await bootTexts()).app.get(Texts);
    await expect(texts.checkAndSend()).rejects.toThrow('injected into Texts.send');
    await expect(texts.checkAndSend()).rejects.toThrow('injected into Texts.send');
    await expect(texts.checkAndSend()).rejects.toMatchObject({ name: 'CircuitOpenError' });
  });

  it('has them in each method that shares one, as the log says', async () => {
    expect((await bootTexts()).logs).toContainEqual(expect.stringContaining('on in Texts.send, Texts.balance with'));
  });
});

describe('chaos', () => {
  it('does nothing without enabled: true', async () => {
    const { cards, logs } = await boot({ instances: { cards: { 'error-rate': 1 } } });
    expect(await cards.balance()).toBe(1);
    expect(logs.join()).not.toContain('Chaos');
  });

  it('is turned on and off by a reload, which the log and the gauge show', async () => {
    const { cards, logs, reload, metric } = await boot({});
    expect(await metric('active')).toEqual([]);

    const { changed, needRestart } = reload(on('cards', { 'error-rate': 1 }));
    expect(changed).toContain('resilience.chaos.enabled');
    expect(needRestart).toEqual([]);
    await expect(cards.balance()).rejects.toThrow('injected');
    expect(logs).toContain('warn: Chaos "cards" is on in Cards.balance with no end: 100% of attempts fail.');
    expect(await metric('active')).toEqual([expect.stringMatching(/name="cards".* 1$/)]);

    reload({});
    expect(await cards.balance()).toBe(1);
    expect(await metric('active')).toEqual([expect.stringMatching(/ 0$/)]);
  });

  it('says at start what it injects, and which name fits nothing', async () => {
    const until = inHours(1);
    const instances = { cards: { 'lost-reply-rate': '7%', 'latency-rate': 0.5, latency: '2s' }, crads: {} };
    const { logs } = await boot({ enabled: true, until, instances });

    const faults = '7% of attempts lose their reply, 50% of attempts are 2s late';
    expect(logs).toContain(`warn: Chaos "cards" is on in Cards.balance until ${until}: ${faults}.`);
    expect(logs).toContain('warn: Nothing uses resilience.chaos.instances.crads. Is its name spelled right?');
  });

  it('ends by itself, and an instance that starts after that says so', async () => {
    const chaos = on('cards', { 'error-rate': 1 }, { until: inHours(1) });
    const { cards, metric } = await boot(chaos);
    await expect(cards.balance()).rejects.toThrow('injected');

    const now = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
    afterTest(() => now.mockRestore());
    expect(await cards.balance()).toBe(1);
    expect(await metric('active')).toEqual([expect.stringMatching(/ 0$/)]);
    expect((await boot(chaos)).logs).toContainEqual(expect.stringMatching(/^warn: Chaos ended at/));
  });
});

describe('its config', () => {
  const load = (chaos, env = {}) => loadResilienceConfig({ file: fileWith(chaos).file, env }).chaos;
  const production = { NODE_ENV: 'production' };

  it('needs an end within a day in production, which may have passed', () => {
    expect(() => load({ enabled: true }, production)).toThrow('needs an end');
    expect(() => load({ enabled: true, until: inHours(25) }, production)).toThrow('at most a day ahead');
    expect(load({ enabled: true, until: inHours(23) }, production).enabled).toBe(true);
    expect(load({ enabled: true, until: inHours(-1) }, production).enabled).toBe(true);
    expect(load({ enabled: false }, production).enabled).toBe(false);
  });

  it('comes from variables too', () => {
    const env = { RESILIENCE_CHAOS_ENABLED: 'true', RESILIENCE_CHAOS_INSTANCES_SMS_ERROR_RATE: '25%' };
    expect(Object.values(load({}, env).instances)).toMatchObject([{ errorRate: 0.25 }]);
    expect(() => load({}, { ...env, ...production })).toThrow('needs an end');
  });

  it.each([
    [on('sms', { 'error-rate': 50 }), 'a share such as 25% or 0.25'],
    [on('sms', { 'error-rate': '101%' }), 'a share such as'],
    [on('sms', { 'error-rate': 0.6, 'lost-reply-rate': 0.6 }), 'over 100% together'],
    [on('sms', { 'latency-rate': 1 }), 'needs latency and latency-rate together'],
    [on('sms', { latency: '1s' }), 'needs latency and latency-rate together'],
    [{ until: '2027-01-05T14:30:00' }, 'a time with its zone'],
    [{ until: '2027-13-05T14:30:00Z' }, 'a time with its zone'],
  ])('refuses %j', (chaos, message) => expect(() => load(chaos)).toThrow(message));
});
