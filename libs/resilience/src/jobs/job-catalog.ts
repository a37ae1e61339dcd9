import { ContextIdFactory, type ModuleRef, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Lookup } from '../config/placeholders.js';
import { createPipeline } from '../core/index.js';
import { findJobProviders, jobMethodsOf } from '../nest/job-tokens.js';
import { JobDefinition } from './job-definition.js';

export interface JobHandler {
  readonly definition: JobDefinition;
  readonly wrapper: InstanceWrapper;
}

/** The app's `@Job` methods: how each is defined, and which provider runs each type. */
export class JobCatalog {
  readonly handlers = new Map<string, JobHandler>();
  private readonly definitions = new Map<object, Map<string, JobDefinition>>();
  private readonly pipeline = createPipeline({ name: 'jobs' });

  constructor(
    private readonly modules: ModulesContainer,
    private readonly moduleRef: ModuleRef,
    private readonly lookup: Lookup,
  ) {}

  /** The class need not be a provider here: another deployment may be the one that runs it. */
  definitionOf(prototype: object, method: string): JobDefinition {
    const ofClass = this.definitions.get(prototype) ?? new Map<string, JobDefinition>();
    const definition = ofClass.get(method) ?? new JobDefinition(prototype, method, this.lookup);
    this.definitions.set(prototype, ofClass.set(method, definition));
    return definition;
  }

  discover(): void {
    for (const { wrapper, prototype } of findJobProviders(this.modules)) {
      for (const method of jobMethodsOf(prototype)!.keys()) {
        const handler = { wrapper, definition: this.definitionOf(prototype, method) };
        const { type, label } = handler.definition;
        const other = this.handlers.get(type);
        if (other && !isSameMethod(other, handler)) {
          throw new Error(
            `Two jobs have the type "${type}": ${other.definition.label} and ${label}. Give one its own with @Job({ type }).`,
          );
        }
        this.handlers.set(type, handler);
      }
    }
  }

  /** Runs one attempt, under a context that `currentAttempt()` and the method's own policies see. */
  run({ wrapper, definition }: JobHandler, args: unknown[], attempt: number, signal?: AbortSignal): Promise<unknown> {
    const work = async (): Promise<unknown> => {
      const instance =
        wrapper.isDependencyTreeStatic() && !wrapper.isTransient
          ? wrapper.instance
          : await this.moduleRef.resolve(wrapper.token, ContextIdFactory.create(), { strict: false });
      return instance[definition.method](...args);
    };
    return this.pipeline.execute(work, { attempt, signal });
  }
}

/** One class provided by two modules, or one object under two tokens. */
function isSameMethod(one: JobHandler, other: JobHandler): boolean {
  const sameProvider = one.wrapper === other.wrapper || (one.wrapper.instance ?? one) === other.wrapper.instance;
  return one.definition === other.definition || (sameProvider && one.definition.method === other.definition.method);
}
