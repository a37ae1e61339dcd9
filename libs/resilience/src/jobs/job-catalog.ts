import { ContextIdFactory, type ModuleRef, ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { LoadedConfig } from '../config/load-config.js';
import type { Attempt } from '../core/call/attempt.js';
import { type AttemptContext, createPipeline } from '../core/index.js';
import { AppProviders } from '../nest/app-providers.js';
import { findJobMethods } from '../nest/job-tokens.js';
import type { Lease } from './bullmq/lease.js';
import { JobDefinition } from './job-definition.js';
import { encode } from './storable.js';

export type JobHandler = { definition: JobDefinition; wrapper: InstanceWrapper; prototype: object; method: string };

/** The app's `@Job` methods: how each is defined, and which provider runs each type. */
export class JobCatalog {
  readonly handlers = new Map<string, JobHandler>();
  private readonly definitions = new Map<object, Map<string, JobDefinition>>();
  private readonly pipeline = createPipeline({ name: 'jobs' });

  constructor(
    private readonly app: ModuleRef,
    private readonly config: LoadedConfig | undefined,
  ) {}

  /** The class need not be a provider here: another deployment may be the one that runs it. */
  define(prototype: object, method: string): JobDefinition {
    const fromConfigService = (key: string): unknown => new AppProviders(this.modules()).configService()?.get(key);
    const lookup = (key: string): unknown => this.config?.lookup(key) ?? fromConfigService(key);
    const ofClass = this.definitions.get(prototype) ?? new Map<string, JobDefinition>();
    const definition = ofClass.get(method) ?? new JobDefinition(prototype, method, lookup);
    this.definitions.set(prototype, ofClass.set(method, definition));
    return definition;
  }

  discover(): void {
    for (const [wrapper, prototype, method] of findJobMethods(this.modules())) {
      const definition = this.define(prototype, method);
      const other = this.handlers.get(definition.type);
      // One class may be provided by two modules, and one object may stand for two classes.
      const same = other?.method === method && (other.prototype === prototype || other.wrapper === wrapper);
      if (other && !same) {
        const both = `${other.definition.label} and ${definition.label}`;
        throw new Error(`Two jobs have the type "${definition.type}": ${both}. Give one its own with @Job({ type }).`);
      }
      this.handlers.set(definition.type, { definition, wrapper, prototype, method });
    }
  }

  /** Runs one attempt, under a context that `currentAttempt()` sees, and gives its result if that is JSON. */
  run(handler: JobHandler, args: string, attempt: number, lease?: Lease): Promise<string | undefined> {
    const { wrapper, method } = handler;
    const work = async (context: AttemptContext): Promise<string | undefined> => {
      lease?.cover(context as Attempt);
      const scoped = wrapper.isTransient || !wrapper.isDependencyTreeStatic();
      const fresh = scoped && (await this.app.resolve(wrapper.token, ContextIdFactory.create(), { strict: false }));
      const result = await (fresh || wrapper.instance)[method](...JSON.parse(args));
      return result === undefined ? undefined : encode(result).json;
    };
    return this.pipeline.execute(work, { attempt });
  }

  private modules(): ModulesContainer {
    return this.app.get(ModulesContainer, { strict: false });
  }
}
