import { randomUUID } from 'node:crypto';
import { type DynamicModule, Logger, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from './feature.js';
import { providersOf } from './internals/app-providers.js';
import type { AppOptions, ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './module-options.js';

const ROOT_OPTIONS = Symbol('ResilienceRootOptions');
const EXTENSION = Symbol('ResilienceExtension');

/** These are joined key by key. Any other option would replace the wrapper's, such as its `authorize`, unseen. */
const JOINED_BY_KEY = ['dispatchers', 'jobConnection', 'sharedLimitsConnection', 'idempotencyConnection'];

const plainOptionsByFactory = new WeakMap<object, ResilienceModuleOptions>();

/** The module's options, and the config that they lead to. */
export function configFeature({ imports, ...optionsFactory }: ResilienceModuleAsyncOptions): Feature {
  const providers = [
    { provide: ROOT_OPTIONS, ...optionsFactory },
    { provide: RESILIENCE_OPTIONS, inject: [ROOT_OPTIONS, { token: EXTENSION, optional: true }], useFactory: join },
    { provide: RESILIENCE_CONFIG, inject: [RESILIENCE_OPTIONS], useFactory: readConfig },
    { provide: uniqueToken(), useValue: true },
  ];
  return { imports, providers };
}

@Module({})
class ResilienceExtensionModule {}

export function extensionModule({ imports, ...optionsFactory }: ResilienceModuleAsyncOptions): DynamicModule {
  const check = { provide: uniqueToken(), inject: [ModulesContainer], useFactory: checkImports };
  const providers = [{ provide: EXTENSION, ...optionsFactory }, check];
  return { module: ResilienceExtensionModule, global: true, imports, providers, exports: [EXTENSION] };
}

/** A factory, because Nest may serialize a value to name the module, and options hold sockets and registries. */
export function asFactory(options: ResilienceModuleOptions): ResilienceModuleAsyncOptions {
  const useFactory = (): ResilienceModuleOptions => options;
  plainOptionsByFactory.set(useFactory, options);
  return { useFactory };
}

/** Needs no provider to be made. Undefined when some options come from a factory of the app's. */
export function optionsKnownBeforeStart(modules: ModulesContainer): AppOptions | undefined {
  const factories = [...providersOf(modules, ROOT_OPTIONS).slice(0, 1), ...providersOf(modules, EXTENSION)];
  const options = factories.map(({ metatype }) => plainOptionsByFactory.get(metatype!));
  const [root, extension] = options;
  return root && !options.includes(undefined) ? join(root, extension) : undefined;
}

export function loadAppConfig({ file, defaults, config, extendedConfig }: AppOptions): LoadedConfig {
  return loadConfig({ file, defaults, config, extendedConfig });
}

function readConfig(options: AppOptions): LoadedConfig {
  const loaded = loadAppConfig(options);
  for (const warning of loaded.warnings) new Logger('Resilience').warn(warning);
  return loaded;
}

function join(root: ResilienceModuleOptions, { config, ...extension }: ResilienceModuleOptions = {}): AppOptions {
  const joined: Record<string, unknown> = { ...root, extendedConfig: config };
  for (const [name, own] of Object.entries(extension)) {
    if (own !== undefined) joined[name] = joined[name] === undefined ? own : joinOption(name, joined[name], own);
  }
  return joined;
}

function joinOption(name: string, ofRoot: unknown, own: unknown): unknown {
  if (name === 'classifiers') return [own, ofRoot].flat();
  if (JOINED_BY_KEY.includes(name) && [own, ofRoot].every(isPlainObject)) return { ...ofRoot!, ...own! };
  throw new Error(`ResilienceModule.extend cannot set ${name}, since forRoot has set it. Set it in one of the two.`);
}

function isPlainObject(value: unknown): boolean {
  return (value as object | null)?.constructor?.name === 'Object';
}

function checkImports(modules: ModulesContainer): void {
  if (providersOf(modules, EXTENSION).length > 1) {
    throw new Error('ResilienceModule.extend is imported twice. Give all the options to one.');
  }
  if (providersOf(modules, ROOT_OPTIONS).length === 0) {
    throw new Error('ResilienceModule.extend has nothing to extend. Import the wrapper module too, or use forRoot.');
  }
}

/** Nest 10 takes two modules that look alike for one, and would drop the second one's options with no word. */
function uniqueToken(): string {
  return `Resilience ${randomUUID()}`;
}
