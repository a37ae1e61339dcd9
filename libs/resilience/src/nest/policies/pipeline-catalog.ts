import type { CallTracker } from '../../core/call/call-tracker.js';
import type { PolicyOptions } from '../../core/options/policy.options.js';
import { type Policies, PolicyPipeline } from '../../core/pipeline.js';
import {
  type GuardedMethod,
  guardedMethodsOf,
  methodName,
  type Owner,
  ownerOf,
} from '../decorators/guarded-method.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { ALL_KINDS, type Kind, KINDS } from './policy-kinds.js';

export type PolicyNames = Partial<Record<Kind, string | undefined>>;

/** One app's pipelines: those of its guarded methods, and those that are asked for by name. */
export class PipelineCatalog {
  private readonly byName = new Map<string, PolicyPipeline[]>();
  private readonly byPrototype = new Map<object, Map<GuardedMethod, PolicyPipeline | undefined>>();
  private readonly methodsByName = new Map<string, [GuardedMethod, object]>();
  private readonly defaultNames = new Map<string, Owner>();
  private scanned = false;

  constructor(
    readonly policies: PolicyCatalog,
    private readonly prototypes: () => Iterable<object>,
    private readonly common: Pick<PolicyOptions, 'clock' | 'onEvent'>,
    private readonly tracker?: CallTracker,
  ) {}

  /** Several pipelines share a name only when their classes do. */
  all(): ReadonlyMap<string, readonly PolicyPipeline[]> {
    return this.byName;
  }

  ofMethod(method: GuardedMethod, prototype: object): PolicyPipeline {
    return this.byPrototype.get(prototype)?.get(method) ?? this.buildMethod(method, prototype);
  }

  find(name: string): PolicyPipeline | undefined {
    this.declareAll();
    const declared = this.methodsByName.get(name);
    return declared ? this.ofMethod(...declared) : this.byName.get(name)?.[0];
  }

  /** Builds every method's pipeline, so that a mistake stops the start and every series exists from it. */
  buildAll(): void {
    for (const prototype of this.prototypes()) this.declare(prototype);
    this.scanned = true;
    for (const [prototype, methods] of this.byPrototype) {
      for (const method of methods.keys()) this.ofMethod(method, prototype);
    }
  }

  /** One decorator may give the options for a name that others only use, so all are read before any is built. */
  declareAll(): void {
    if (!this.scanned) for (const prototype of this.prototypes()) this.declare(prototype);
    this.scanned = true;
  }

  /** A pipeline of the named policies, less those that are turned off. */
  create(name: string, names: PolicyNames, { listed = true } = {}): PolicyPipeline {
    const policies: Policies = {};
    for (const kind of ALL_KINDS) {
      const policy = names[kind] === undefined ? undefined : this.policies.get(kind, names[kind]);
      if (policy && this.policies.settings.enabled(kind)) Object.assign(policies, { [kind]: policy });
    }
    const pipeline = new PolicyPipeline(policies, { ...this.common, name }, this.tracker);
    if (listed) this.byName.set(name, [...(this.byName.get(name) ?? []), pipeline]);
    return pipeline;
  }

  private buildMethod(method: GuardedMethod, prototype: object): PolicyPipeline {
    this.declareAll();
    this.declare(prototype);
    const name = methodName(method, ownerOf(method, prototype));
    const names: PolicyNames = {};
    for (const [kind, declaration] of Object.entries(method.declarations)) {
      names[kind as Kind] = declaration.name ?? name;
    }
    // A method that was borrowed by another kind of object is not among that prototype's.
    this.declareMethod(method, prototype);
    const pipeline = this.create(name, names);
    this.byPrototype.get(prototype)!.set(method, pipeline);
    return pipeline;
  }

  private declare(prototype: object): void {
    for (const method of guardedMethodsOf(prototype)) this.declareMethod(method, prototype);
  }

  private declareMethod(method: GuardedMethod, prototype: object): void {
    const methods = this.byPrototype.get(prototype) ?? new Map<GuardedMethod, PolicyPipeline | undefined>();
    if (methods.has(method)) return;
    const owner = ownerOf(method, prototype);
    const source = methodName(method, owner);
    for (const [kind, { name, options }] of Object.entries(method.declarations)) {
      if (name === undefined) this.claim(source, owner, kind as Kind);
      this.policies.declare(kind as Kind, name ?? source, source, options);
    }
    this.methodsByName.set(source, [method, prototype]);
    this.byPrototype.set(prototype, methods.set(method, undefined));
  }

  private claim(name: string, owner: Owner, kind: Kind): void {
    if ((this.defaultNames.get(name) ?? owner) !== owner) {
      throw new Error(
        `Two classes are named ${owner.name}, so their policies would share the name "${name}". ` +
          `Give one a name of its own: ${KINDS[kind].decorator}({ name: '…' }).`,
      );
    }
    this.defaultNames.set(name, owner);
  }
}
