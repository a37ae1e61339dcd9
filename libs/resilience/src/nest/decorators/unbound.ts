import { Logger } from '@nestjs/common';
import type { Pipeline } from '../../core/index.js';
import { PipelineCatalog } from '../policies/pipeline-catalog.js';
import { PolicyCatalog } from '../policies/policy-catalog.js';
import { about } from '../policies/policy-kinds.js';
import { PolicySettings } from '../policies/policy-settings.js';
import { runningApps } from './binder.js';
import { type Declaration, type GuardedMethod, namingOf } from './guarded-method.js';

const NO_CONFIG = new PolicySettings();
const FORGOT_IMPORT = 'Outside a unit test, import ResilienceModule.forRoot().';
const catalogs = new WeakMap<object, PipelineCatalog>();
const warned = new WeakSet<GuardedMethod>();

/** The pipeline for an object that Nest never bound: it has only what its decorators say. */
export function unboundPipeline(method: GuardedMethod, self: unknown): Pipeline {
  const instance = typeof self === 'object' ? self : null;
  const prototype: object = instance ? Object.getPrototypeOf(instance) : method.declaredIn.prototype;
  const lacking = method.declarations.filter(needsConfig).map(({ kind }) => about(kind).decorator);
  if (lacking.length > 0) reportMissingConfig(method, namingOf(method, prototype).name, lacking.join(' and '));

  // In an app a limit must hold across the objects of a request-scoped factory; a unit test wants a fresh start.
  const scope = instance && runningApps.size === 0 ? instance : prototype;
  if (!catalogs.has(scope)) catalogs.set(scope, new PipelineCatalog(new PolicyCatalog(NO_CONFIG)));
  return catalogs.get(scope)!.ofMethod(method, prototype, method.declarations.filter(worksWithDefaults));
}

function reportMissingConfig(method: GuardedMethod, name: string, decorators: string): void {
  if (runningApps.size > 0) {
    throw new Error(
      `${name} needs the app's config for ${decorators}, but Nest has not bound this object. Inject it rather ` +
        'than using new or a request-scoped factory, and call it from onModuleInit or later, not from a constructor. ' +
        'Or are two copies of this package loaded?',
    );
  }
  if (!warned.has(method))
    new Logger('Resilience').warn(`No app is running, so ${name} has no config for ${decorators}. ${FORGOT_IMPORT}`);
  warned.add(method);
}

function needsConfig({ kind, name, options }: Declaration): boolean {
  const values = [...Object.values(options), ...Object.values(options.budget ?? {})];
  const { required } = about(kind);
  if (required && (options[required] ?? options.limitString) === undefined) return true;
  return values.length === 0
    ? name !== undefined
    : values.some((value) => typeof value === 'string' && value.includes('${'));
}

/** Whether it can do without config, given the defaults that its placeholders have. */
function worksWithDefaults(declaration: Declaration): boolean {
  try {
    return !needsConfig({ ...declaration, options: NO_CONFIG.fill('', declaration.options) });
  } catch {
    return false;
  }
}
