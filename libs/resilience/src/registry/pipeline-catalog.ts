import type { CallTracker } from '../core/engine/call-tracker.js';
import type { KeyFunction } from '../core/engine/keys.js';
import { PolicyPipeline } from '../core/engine/pipeline.js';
import type { Policy } from '../core/engine/policy.js';
import { ALL_KINDS, descriptionOf, type Kind, type PolicyOf } from '../core/policy-kinds.js';
import {
  checkDeclarations,
  type Declaration,
  type GuardedMethod,
  guardedMethodsOf,
  namingOf,
} from './guarded-method.js';
import type { PolicyCatalog } from './policy-catalog.js';

export type AppPipeline = PolicyPipeline<Policy>;

/** The name of each policy that a pipeline is to have. */
export type PolicyNames = { [K in Kind]?: string };

/** Where the keys of a pipeline's calls come from: a function for each kind of policy, or the caller. */
type Keys = ReadonlyMap<Kind, KeyFunction | undefined> | 'caller';

/** One app's pipelines: those of its guarded methods, and those that are asked for by name. */
export class PipelineCatalog {
  readonly tracker: CallTracker;
  /** What the metrics and the table at start list. Pipelines share a name only when their classes do. */
  readonly byName = new Map<string, AppPipeline[]>();
  private readonly byPrototype = new Map<object, Map<GuardedMethod, AppPipeline>>();
  /** The class that each `Class.method` name belongs to. */
  private readonly ownersOfNames = new Map<string, object>();
  private isBuilt = false;

  constructor(
    readonly policies: PolicyCatalog,
    private readonly prototypes: () => Iterable<object> = () => [],
  ) {
    this.tracker = policies.app.tracker;
  }

  /** The pipelines of the guarded methods, without those of routes and names. */
  get methods(): AppPipeline[] {
    return [...this.byPrototype.values()].flatMap((pipelines) => [...pipelines.values()]);
  }

  /** `declarations` stands in for the method's own, on an object that has no app. */
  ofMethod(method: GuardedMethod, prototype: object, declarations?: Declaration[]): AppPipeline {
    return this.byPrototype.get(prototype)?.get(method) ?? this.build(method, prototype, declarations);
  }

  /** All the policies that have this name. Undefined when none has. */
  named(name: string): AppPipeline | undefined {
    const [known] = this.byName.get(name) ?? [];
    if (known) return known;

    this.declareAll();
    const spellings = [name, ...ALL_KINDS.flatMap((kind) => this.policies.find(kind, name)?.name ?? [])];
    const [knownOtherwise] = spellings.flatMap((spelling) => this.byName.get(spelling) ?? []);
    if (knownOtherwise) return knownOtherwise;

    const names: PolicyNames = {};
    for (const kind of ALL_KINDS) {
      const spelling = spellings.find((candidate) => this.policies.has(kind, candidate));
      if (spelling !== undefined) names[kind] = spelling;
    }
    return Object.keys(names).length > 0 ? this.create(spellings.at(-1)!, names, 'caller') : undefined;
  }

  policy<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    if (!this.isBuilt) this.declareAll();
    return this.policies.get(kind, name);
  }

  /** One decorator may give the options for a name that others only use, so all are read before any is built. */
  declareAll(): void {
    for (const prototype of this.prototypes()) this.declareClass(prototype);
  }

  /** Builds every method's pipeline, so that a mistake stops the start and every series exists from it. */
  buildAll(): void {
    this.declareAll();
    this.isBuilt = true;
    for (const prototype of this.byPrototype.keys()) {
      for (const method of guardedMethodsOf(prototype)) this.ofMethod(method, prototype);
    }
    this.policies.refuseSecondSpellings();
  }

  /** A pipeline of the named policies, less those that are turned off. */
  create(name: string, names: PolicyNames, keys: Keys = new Map()): AppPipeline {
    const members: Policy[] = [];
    const keyFunctions = new Map<Policy, KeyFunction>();
    for (const kind of ALL_KINDS) {
      const policyName = names[kind];
      if (policyName === undefined) continue;
      // Even one that is off is made, so that a mistake in it shows before somebody turns it on.
      const policy = this.policies.get(kind, policyName);
      const isOff = !this.policies.settings.isEnabled(kind);
      if (isOff && !descriptionOf(kind).config.staysWhenOff?.(this.policies.optionsOf(kind, policyName))) continue;
      members.push(policy);

      if (keys === 'caller') continue;
      const keyFunction = keys.get(kind);
      checkKey(name, kind, policy, keyFunction);
      if (keyFunction) keyFunctions.set(policy, keyFunction);
    }

    const { clock, onEvent } = this.policies.common;
    const pipeline = new PolicyPipeline(members, { ...this.policies.app, name, clock, onEvent, keyFunctions });
    this.byName.set(name, [...(this.byName.get(name) ?? []), pipeline]);
    return pipeline;
  }

  private build(method: GuardedMethod, prototype: object, declarations = method.declarations): AppPipeline {
    if (!this.byPrototype.has(prototype)) this.declareAll();
    checkDeclarations(method, prototype);
    const names = this.declareMethod(method, prototype, declarations);
    const keys = new Map(declarations.map(({ kind, key }) => [kind, key]));
    const pipeline = this.create(namingOf(method, prototype).name, names, keys);

    const pipelines = this.byPrototype.get(prototype) ?? new Map();
    pipelines.set(method, pipeline);
    this.byPrototype.set(prototype, pipelines);
    return pipeline;
  }

  declareClass(prototype: object): void {
    if (this.byPrototype.has(prototype)) return;
    const methods = guardedMethodsOf(prototype);
    for (const method of methods) this.declareMethod(method, prototype, method.declarations);
    if (methods.length > 0) this.byPrototype.set(prototype, new Map());
  }

  private declareMethod(method: GuardedMethod, prototype: object, declarations: Declaration[]): PolicyNames {
    const { name: methodName, owner } = namingOf(method, prototype);
    const names: PolicyNames = {};
    for (const declaration of declarations) {
      const { kind, name = methodName } = declaration;
      if (name === methodName) this.claimName(name, owner, kind);
      this.policies.declare(declaration, name, methodName);
      names[kind] = name;
    }
    return names;
  }

  private claimName(name: string, owner: { name: string }, kind: Kind): void {
    const holder = this.ownersOfNames.get(name) ?? owner;
    this.ownersOfNames.set(name, holder);
    if (holder === owner) return;

    const advice = `Give one a name of its own: ${descriptionOf(kind).decorator.name}({ name: '…' }).`;
    throw new Error(`Two classes are named ${owner.name}, so they would share the policy "${name}". ${advice}`);
  }
}

function checkKey(user: string, kind: Kind, policy: Policy, keyFunction: KeyFunction | undefined): void {
  if (policy.isKeyed === (keyFunction !== undefined)) return;
  const which = `${descriptionOf(kind).decorator.name} "${policy.name}"`;
  const problem = policy.isKeyed
    ? `holds for each key, but ${user} gives it none`
    : `is in use with no keys, but ${user} gives it one`;
  throw new Error(`${which} ${problem}. Give all its users a key, or give this one a policy of its own.`);
}
