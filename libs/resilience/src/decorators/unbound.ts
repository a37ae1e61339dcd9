import { Logger } from '@nestjs/common';
import type { Options } from '../core/engine/options.js';
import type { Pipeline } from '../core/index.js';
import type { Alias } from '../core/options/rules.js';
import { descriptionOf, type Kind } from '../core/policy-kinds.js';
import { type Declaration, type GuardedMethod, namingOf } from '../registry/guarded-method.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { PolicyCatalog } from '../registry/policy-catalog.js';
import { groupsOf, PolicySettings } from '../registry/policy-settings.js';
import { runningApps } from './binder.js';

const NO_CONFIG = new PolicySettings();
const catalogs = new WeakMap<object, PipelineCatalog>();
const warnedAbout = new WeakSet<GuardedMethod>();

/** The pipeline for an object that Nest never bound: it has only what its decorators say. */
export function unboundPipeline(method: GuardedMethod, self: unknown): Pipeline {
  const instance = typeof self === 'object' ? self : null;
  const prototype: object = instance ? Object.getPrototypeOf(instance) : method.declaredIn.prototype;
  const lacking = method.declarations.filter(needsConfig);
  if (lacking.length > 0) reportMissingConfig(method, prototype, lacking);

  // In an app a limit must hold across the objects of a request-scoped factory; a unit test wants a fresh start.
  const sharedBy = instance && runningApps.size === 0 ? instance : prototype;
  const catalog = catalogs.get(sharedBy) ?? new PipelineCatalog(new PolicyCatalog(NO_CONFIG));
  catalogs.set(sharedBy, catalog);
  return catalog.ofMethod(method, prototype, method.declarations.filter(worksWithDefaults));
}

function reportMissingConfig(method: GuardedMethod, prototype: object, lacking: Declaration[]): void {
  const { name } = namingOf(method, prototype);
  const decorators = lacking.map(({ kind }) => descriptionOf(kind).decorator.name).join(' and ');
  if (runningApps.size > 0) {
    throw new Error(
      `${name} needs the app's config for ${decorators}, but Nest has not bound this object. Inject it rather ` +
        'than using new or a request-scoped factory, and call it from onModuleInit or later, not from a constructor. ' +
        'Or are two copies of this package loaded?',
    );
  }

  if (warnedAbout.has(method)) return;
  warnedAbout.add(method);
  new Logger('Resilience').warn(
    `No app is running, so ${name} has no config for ${decorators}. ` +
      'Outside a unit test, import ResilienceModule.forRoot().',
  );
}

function needsConfig({ kind, name, options }: Declaration): boolean {
  if (lacksRequiredOption(kind, options) || options.shared === true) return true;

  const inGroups = groupsOf(kind).flatMap((group) => Object.values(options[group] ?? {}));
  const values = [...Object.values(options), ...inGroups];
  const isBareName = values.length === 0 && name !== undefined;
  return isBareName || values.some((value) => typeof value === 'string' && value.includes('${'));
}

function lacksRequiredOption(kind: Kind, options: Options): boolean {
  const { required, rules } = descriptionOf(kind).options;
  if (!required) return false;
  const spellings = Object.keys(rules).filter((key) => key === required || (rules[key] as Alias).means === required);
  return spellings.every((key) => options[key] === undefined);
}

/** Whether it can do without config, given the defaults that its placeholders have. */
function worksWithDefaults(declaration: Declaration): boolean {
  try {
    const options = NO_CONFIG.fillPlaceholders(declaration.kind, '', declaration.options);
    return !needsConfig({ ...declaration, options });
  } catch {
    return false;
  }
}
