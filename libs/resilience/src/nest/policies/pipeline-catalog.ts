import { CallTracker } from '../../core/call/call-tracker.js';
import { PolicyPipeline } from '../../core/pipeline.js';
import { type Declaration, type GuardedMethod, guardedMethodsOf, namingOf } from '../decorators/guarded-method.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { about, type Kind, type PolicyOf } from './policy-kinds.js';

/** One app's pipelines: those of its guarded methods, and those that are asked for by name. */
export class PipelineCatalog {
  readonly tracker = new CallTracker();
  /** What the metrics and the table at start list. Pipelines share a name only when their classes do. */
  readonly byName = new Map<string, PolicyPipeline[]>();
  private readonly byPrototype = new Map<object, Map<GuardedMethod, PolicyPipeline>>();
  private readonly defaultNames = new Map<string, object>();
  private built = false;

  constructor(
    readonly policies: PolicyCatalog,
    private readonly prototypes: () => Iterable<object> = () => [],
  ) {}

  /** `declarations` stands in for the method's own, on an object that has no app. */
  ofMethod(method: GuardedMethod, prototype: object, declarations?: Declaration[]): PolicyPipeline {
    return this.byPrototype.get(prototype)?.get(method) ?? this.build(method, prototype, declarations);
  }

  policy<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    if (!this.built) this.declareAll();
    return this.policies.get(kind, name);
  }

  /** One decorator may give the options for a name that others only use, so all are read before any is built. */
  declareAll(): void {
    for (const prototype of this.prototypes()) this.declare(prototype);
  }

  /** Builds every method's pipeline, so that a mistake stops the start and every series exists from it. */
  buildAll(): void {
    this.declareAll();
    this.built = true;
    for (const prototype of this.byPrototype.keys()) {
      for (const method of guardedMethodsOf(prototype)) this.ofMethod(method, prototype);
    }
  }

  /** A pipeline of the named policies, less those that are turned off. */
  create(name: string, names: [Kind, string][], { listed = true } = {}): PolicyPipeline {
    const all = names.map(([kind, policyName]) => [kind, this.policies.get(kind, policyName)] as const);
    const policies = Object.fromEntries(all.filter(([kind]) => this.policies.settings.enabled(kind)));
    const pipeline = new PolicyPipeline(policies, { ...this.policies.common, name }, this.tracker);
    if (listed) this.byName.set(name, [...(this.byName.get(name) ?? []), pipeline]);
    return pipeline;
  }

  private build(method: GuardedMethod, prototype: object, declarations = method.declarations): PolicyPipeline {
    if (!this.byPrototype.has(prototype)) this.declareAll();
    const names = this.declareMethod(method, prototype, declarations);
    const pipeline = this.create(namingOf(method, prototype).name, names);
    this.byPrototype.set(prototype, (this.byPrototype.get(prototype) ?? new Map()).set(method, pipeline));
    return pipeline;
  }

  private declare(prototype: object): void {
    const methods = this.byPrototype.has(prototype) ? [] : guardedMethodsOf(prototype);
    for (const method of methods) this.declareMethod(method, prototype, method.declarations);
    if (methods.length > 0) this.byPrototype.set(prototype, new Map());
  }

  private declareMethod(method: GuardedMethod, prototype: object, declarations: Declaration[]): [Kind, string][] {
    const { name: source, owner } = namingOf(method, prototype);
    return declarations.map(({ kind, name = source, options }) => {
      if (name === source && !this.defaultNames.has(name)) this.defaultNames.set(name, owner);
      if (name === source && this.defaultNames.get(name) !== owner) {
        const advice = `Give one a name of its own: ${about(kind).decorator}({ name: '…' }).`;
        throw new Error(`Two classes are named ${owner.name}, so they would share the policy "${name}". ${advice}`);
      }
      this.policies.declare(kind, name, source, options);
      return [kind, name];
    });
  }
}
