import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { ResilienceModule, ResilienceRegistry, Retryable } from 'nestjs-resilience-starter';
import { bootApp } from '../support/boot.js';
import { inEmptyFolder, writeFiles } from '../support/config-files.js';

inEmptyFolder();

const permanentIf = (message) => (error) => (error.message === message ? { permanent: true } : undefined);

function platform(options = {}) {
  const defaults = { retry: { maxRetries: 5, delay: 0 } };
  @Module({ imports: [ResilienceModule.forRoot({ defaults, ...options })] })
  class Platform {}
  return Platform;
}

@Injectable()
class Cards {
  attempts = 0;

  @Retryable()
  async charge(message) {
    this.attempts++;
    throw new Error(message);
  }

  async attemptsAt(message) {
    this.attempts = 0;
    await this.charge(message).catch(() => {});
    return this.attempts;
  }
}

const boot = (resilience, ...imports) => bootApp({ adapter: 'none', resilience, imports, providers: [Cards] });

describe('a service that extends a wrapper module', () => {
  it.each([
    ['extend', (options) => ResilienceModule.extend(options)],
    ['extendAsync', (options) => ResilienceModule.extendAsync({ useFactory: async () => options })],
  ])("adds its classifiers and its config to the wrapper's, through %s", async (_title, extend) => {
    const wrapper = platform({ classifiers: [permanentIf('fraud')], config: { retry: { maxRetries: 4 } } });
    const own = extend({ classifiers: [permanentIf('declined')], config: { retry: { 'max-attempts': 2 } } });
    const cards = (await boot(wrapper, own)).app.get(Cards);

    expect(await cards.attemptsAt('fraud')).toBe(1);
    expect(await cards.attemptsAt('declined')).toBe(1);
    expect(await cards.attemptsAt('busy')).toBe(2);
  });

  it('keeps its config through a reload, and is named as its source', async () => {
    writeFiles({ 'cards.yaml': 'resilience.retry.jitter: 0' });
    const own = ResilienceModule.extend({ file: 'cards.yaml', config: { retry: { maxRetries: 1 } } });
    const registry = (await boot(platform(), own)).app.get(ResilienceRegistry);

    registry.reload();

    const { settings } = registry.describe()[0];
    expect(settings['max-retries']).toEqual({ value: 1, source: 'extend({ config })' });
    expect([settings.jitter.source, settings.delay.source]).toEqual(['cards.yaml:1', 'forRoot({ defaults })']);
  });

  it('may take its options from a provider that has guarded methods', async () => {
    @Module({ providers: [Cards], exports: [Cards] })
    class CardsModule {}
    const useFactory = () => ({ config: { retry: { maxRetries: 2 } } });
    const own = ResilienceModule.extendAsync({ imports: [CardsModule], inject: [Cards], useFactory });
    const { app } = await bootApp({ adapter: 'none', resilience: platform(), imports: [own] });

    expect(await app.get(Cards).attemptsAt('busy')).toBe(3);
  });

  it('cannot replace what the wrapper set and nothing can join', async () => {
    const start = boot(platform({ authorize: () => false }), ResilienceModule.extend({ authorize: () => true }));
    await expect(start).rejects.toThrow('ResilienceModule.extend cannot set authorize, since forRoot has set it');
  });

  it('is told of a second extend, of a missing wrapper, and of extend in place of a second forRoot', async () => {
    const extend = () => ResilienceModule.extend({});
    await expect(boot(platform(), extend(), extend())).rejects.toThrow('extend is imported twice');
    await expect(boot(extend())).rejects.toThrow('nothing to extend');
    await expect(boot(platform(), ResilienceModule.forRoot())).rejects.toThrow('use ResilienceModule.extend');
  });
});
