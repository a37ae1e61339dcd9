import { Logger } from '@nestjs/common';
import type { Pipeline } from '../../core/index.js';
import { PipelineCatalog, type PolicyNames } from '../policies/pipeline-catalog.js';
import { PolicyCatalog } from '../policies/policy-catalog.js';
import { type Kind, KINDS } from '../policies/policy-kinds.js';
import { isPlaceholder, PolicySettings } from '../policies/policy-settings.js';
import { type Declaration, type GuardedMethod, methodName, ownerOf } from './guarded-method.js';
import { anAppIsRunning } from './method-binder.js';

interface Scope {
  readonly catalog: PipelineCatalog;
  readonly pipelines: Map<GuardedMethod, Pipeline>;
}

const scopes = new WeakMap<object, Scope>();
const warned = new WeakSet<GuardedMethod>();

/** The pipeline for an object that Nest never bound: it has only what its decorators say. */
export function unboundPipeline(method: GuardedMethod, self: object | undefined): Pipeline {
  const prototype =
    self && typeof self === 'object' ? Object.getPrototypeOf(self) : method.declaredIn.prototype;
  const name = methodName(method, ownerOf(method, prototype));
  const inApp = anAppIsRunning();
  reportMissingConfig(method, name, inApp);

  // In an app a limit must hold across the objects of a request-scoped factory; a unit test wants a fresh start.
  const key: object = inApp ? prototype : (self ?? prototype);
  const scope = scopes.get(key) ?? newScope();
  scopes.set(key, scope);
  const pipeline = scope.pipelines.get(method) ?? build(scope.catalog, method, name);
  scope.pipelines.set(method, pipeline);
  return pipeline;
}

function reportMissingConfig(method: GuardedMethod, name: string, inApp: boolean): void {
  const lacking = declarationsOf(method).filter(([kind, declaration]) => needsConfig(kind, declaration));
  if (lacking.length === 0) return;
  const decorators = lacking.map(([kind]) => KINDS[kind].decorator).join(' and ');
  if (inApp) {
    throw new Error(
      `${name} needs the app's config for ${decorators}, but Nest has not bound this object. Inject it rather ` +
        'than using new or a request-scoped factory, and call it from onModuleInit or later, not from a constructor.',
    );
  }
  if (warned.has(method)) return;
  warned.add(method);
  new Logger('Resilience').warn(`No app is running, so ${name} goes without the config for ${decorators}.`);
}

function needsConfig(kind: Kind, { name, options }: Declaration): boolean {
  const values = [...Object.values(options), ...Object.values(options.budget ?? {})];
  if (values.length === 0 && name !== undefined) return true;
  const { required } = KINDS[kind];
  return (
    values.some(isPlaceholder) ||
    (required !== undefined && (options[required] ?? options.limitString) === undefined)
  );
}

function build(catalog: PipelineCatalog, method: GuardedMethod, name: string): Pipeline {
  const names: PolicyNames = {};
  for (const [kind, written] of declarationsOf(method)) {
    const declaration = withDefaults(catalog.policies.settings, written);
    if (needsConfig(kind, declaration)) continue;
    names[kind] = declaration.name ?? name;
    catalog.policies.declare(kind, names[kind], name, declaration.options);
  }
  return catalog.create(name, names);
}

/** Puts each placeholder's default in its place, provided that they all have one. */
function withDefaults(settings: PolicySettings, declaration: Declaration): Declaration {
  try {
    return { ...declaration, options: settings.resolve('', declaration.options) };
  } catch {
    return declaration;
  }
}

function newScope(): Scope {
  const policies = new PolicyCatalog(new PolicySettings({}, () => undefined), {});
  return { catalog: new PipelineCatalog(policies, () => [], {}), pipelines: new Map() };
}

function declarationsOf(method: GuardedMethod): [Kind, Declaration][] {
  return Object.entries(method.declarations) as [Kind, Declaration][];
}
