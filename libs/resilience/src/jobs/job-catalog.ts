import { ContextIdFactory, ModuleRef, ModulesContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import type { LoadedConfig } from '../config/load-config.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { findJobMethods, type JobMethod } from './api/job-methods.js';
import { JobDefinition } from './job-definition.js';
import { JobInstances } from './jobs-settings.js';
import { Schedules } from './recurring/schedules.js';
import { outcomeOf } from './run/step.js';
import { encode } from './storable.js';

/** A `@Job` method that this app can run. */
export interface JobHandler {
  readonly definition: JobDefinition;
  /** Calls the method with a JSON array of arguments, and gives its result if that is JSON. */
  call(args: string): Promise<string | undefined>;
}

/** The app's `@Job` methods: how each is defined, and which provider runs each type. */
export class JobCatalog {
  readonly schedules: Schedules;
  private readonly handlers = new Map<string, JobHandler & JobMethod>();
  private readonly definitions = new Map<object, Map<string, JobDefinition>>();
  private readonly instances: JobInstances;
  private modulesAtStart: number | undefined;

  constructor(
    private readonly app: ModuleRef,
    private readonly config: LoadedConfig | undefined,
  ) {
    this.instances = new JobInstances(config?.settings.jobs?.instances);
    this.schedules = new Schedules((key) => this.lookup(key), config?.settings.jobs?.recurring);
  }

  /** The jobs that this app can run. */
  get jobs(): JobDefinition[] {
    return [...this.handlers.values()].map(({ definition }) => definition);
  }

  get types(): string[] {
    return [...this.handlers.keys()];
  }

  handlerOf(type: string): JobHandler | undefined {
    return this.handlers.get(type);
  }

  /** The class need not be a provider here: another deployment may be the one that runs it. */
  define(prototype: object, method: string): JobDefinition {
    const ofClass = this.definitions.get(prototype) ?? new Map<string, JobDefinition>();
    const known = ofClass.get(method);
    if (known) return known;

    const { instances } = this;
    const definition = new JobDefinition(prototype, method, { lookup: (key) => this.lookup(key), instances });
    ofClass.set(method, definition);
    this.definitions.set(prototype, ofClass);
    return definition;
  }

  /** Finds the jobs of all the app's providers. */
  discover(): void {
    const modules = [...this.modules.values()];
    this.modulesAtStart ??= modules.length;
    for (const found of findJobMethods(modules)) this.register(found);
    this.instances.refuseSecondSpellings();
  }

  /**
   * Nest does not tell when it has loaded a module lazily, so this is called again and again.
   * It is too late to stop the start, so a job with a mistake is left out, and the mistake is returned.
   */
  discoverInLazyModules(): Error[] {
    const lazyModules = [...this.modules.values()].slice(this.modulesAtStart);
    const mistakes: Error[] = [];
    for (const found of findJobMethods(lazyModules.filter(hasLoaded))) {
      try {
        this.register(found);
      } catch (error) {
        mistakes.push(error as Error);
      }
    }
    return mistakes;
  }

  register(found: JobMethod): void {
    const definition = this.define(found.prototype, found.method);
    const other = this.handlers.get(definition.type);
    if (other && !isSameJob(found, other)) {
      const both = `${other.definition.label} and ${definition.label}`;
      throw new Error(`Two jobs have the type "${definition.type}": ${both}. Give one its own with @Job({ type }).`);
    }
    this.handlers.set(definition.type, { ...found, definition, call: (args) => callMethod(found, args) });
    this.schedules.addThoseOf(found, definition);
  }

  private lookup(key: string): unknown {
    return this.config?.lookup(key) ?? new AppProviders(this.modules).configService()?.get(key);
  }

  private get modules(): ModulesContainer {
    return this.app.get(ModulesContainer, { strict: false });
  }
}

/** One class may be provided by two modules, and one object may stand for two classes. */
function isSameJob(one: JobMethod, other: JobMethod): boolean {
  return one.method === other.method && (one.prototype === other.prototype || one.provider === other.provider);
}

function isScoped(provider: InstanceWrapper): boolean {
  return provider.isTransient || !provider.isDependencyTreeStatic();
}

/** Until Nest has constructed a provider, its instance is an empty object of its class. */
function hasLoaded({ providers }: Module): boolean {
  const singletons = [...providers.values()].filter((provider) => !isScoped(provider));
  return singletons.every((provider) => provider.getInstanceByContextId(STATIC_CONTEXT).isResolved);
}

async function callMethod({ provider, method }: JobMethod, args: string): Promise<string | undefined> {
  const instance = isScoped(provider) ? await freshInstance(provider) : provider.instance;
  const result = await outcomeOf(instance[method](...JSON.parse(args)));
  return result === undefined ? undefined : encode(result).json;
}

/** Asks the provider's own module, since the app's does not know one that was loaded lazily. */
function freshInstance({ host, token }: InstanceWrapper): Promise<unknown> {
  const module = host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
  return module.resolve(token, ContextIdFactory.create());
}
