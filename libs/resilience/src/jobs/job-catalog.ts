import { ContextIdFactory, ModuleRef, ModulesContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import { AppProviders } from '../nest/internals/app-providers.js';
import { findJobMethods, type JobMethod } from './api/job-methods.js';
import { fillIn, JobDefinition } from './job-definition.js';
import { RECURRING } from './job.decorator.js';
import { Schedule } from './recurring/schedule.js';
import { outcomeOf } from './run/step.js';
import { encode } from './storable.js';

const INSTANCES = 'resilience.jobs.instances';
const SCHEDULES = 'resilience.jobs.recurring';

/** A `@Job` method that this app can run. */
export interface JobHandler {
  readonly definition: JobDefinition;
  /** Calls the method with a JSON array of arguments, and gives its result if that is JSON. */
  call(args: string): Promise<string | undefined>;
}

/** The app's `@Job` methods: how each is defined, which provider runs each type, and their schedules. */
export class JobCatalog {
  readonly schedules: Schedule[] = [];
  private readonly handlers = new Map<string, JobHandler & JobMethod>();
  private readonly definitions = new Map<object, Map<string, JobDefinition>>();
  private readonly instanceNames: InstanceNames;
  private readonly scheduleNames: InstanceNames;
  private modulesAtStart: number | undefined;

  constructor(
    private readonly app: ModuleRef,
    private readonly config: LoadedConfig | undefined,
  ) {
    this.instanceNames = new InstanceNames(INSTANCES, config?.settings.jobs?.instances ?? {});
    this.scheduleNames = new InstanceNames(SCHEDULES, config?.settings.jobs?.recurring ?? {});
  }

  /** The jobs that this app can run. */
  get jobs(): JobDefinition[] {
    return [...this.handlers.values()].map(({ definition }) => definition);
  }

  get types(): string[] {
    return [...this.handlers.keys()];
  }

  /** The paths of the config's schedules that no `@Recurring` has. */
  get unusedSchedules(): string[] {
    return this.scheduleNames.unused().map((id) => `${SCHEDULES}.${id}`);
  }

  handlerOf(type: string): JobHandler | undefined {
    return this.handlers.get(type);
  }

  /** The class need not be a provider here: another deployment may be the one that runs it. */
  define(prototype: object, method: string): JobDefinition {
    const ofClass = this.definitions.get(prototype) ?? new Map<string, JobDefinition>();
    const known = ofClass.get(method);
    if (known) return known;

    const definition = new JobDefinition(prototype, method, this.lookup, (type) => this.configOfJob(type));
    ofClass.set(method, definition);
    this.definitions.set(prototype, ofClass);
    return definition;
  }

  /** Finds the jobs of all the app's providers. */
  discover(): void {
    const modules = [...this.modules.values()];
    this.modulesAtStart ??= modules.length;
    for (const found of findJobMethods(modules)) this.register(found);
    this.instanceNames.refuseSecondSpellings();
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
    this.addSchedules(found, definition);
  }

  private addSchedules({ provider, prototype, method }: JobMethod, job: JobDefinition): void {
    // One object may stand for two classes, and its method must not tick for each.
    const ticking = this.schedules.map((schedule) => this.handlers.get(schedule.job.type)!);
    if (ticking.some((other) => other.provider.instance === provider.instance && other.method === method)) return;

    const written: unknown[] = Reflect.getMetadata(RECURRING, prototype, method) ?? [];
    const filledIn = written.map((options) => fillIn(`@Recurring on ${job.label}`, options, this.lookup));
    for (const schedule of filledIn.map((options) => new Schedule(job, options, this.configOfSchedule))) {
      const other = this.schedules.find(({ id }) => id === schedule.id);
      if (other) {
        const both = `on ${other.job.label} and ${job.label}`;
        throw new Error(`Two schedules have the id "${other.id}", ${both}. Give one its own with @Recurring({ id }).`);
      }
      this.schedules.push(schedule);
    }
  }

  /** Two types are two jobs, so an `idempotent: true` that was meant for one must not reach the other. */
  private configOfJob(type: string): object | undefined {
    const instance = this.instanceNames.use(type);
    if (instance === undefined) return undefined;

    const firstType = this.instanceNames.firstUserOf(instance);
    if (firstType === type) return this.config!.settings.jobs!.instances[instance];
    throw new Error(
      `The job types "${firstType}" and "${type}" both fit ${INSTANCES}.${instance}. ` +
        'Give each an instance that is spelled as its type is.',
    );
  }

  private readonly configOfSchedule = (id: string): object | undefined => {
    const name = this.scheduleNames.use(id);
    return name === undefined ? undefined : this.config!.settings.jobs!.recurring[name];
  };

  private readonly lookup = (key: string): unknown =>
    this.config?.lookup(key) ?? new AppProviders(this.modules).configService()?.get(key);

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
  return encode(result).json;
}

/** Asks the provider's own module, since the app's does not know one that was loaded lazily. */
function freshInstance({ host, token }: InstanceWrapper): Promise<unknown> {
  const module = host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
  return module.resolve(token, ContextIdFactory.create());
}
