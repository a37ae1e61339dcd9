import { ApplicationConfig, type ModuleRef, ModulesContainer } from '@nestjs/core';
import type { ConfigProblem } from '../../config/config.error.js';
import { InstanceNames } from '../../config/instance-names.js';
import { isOnlyInDefaults, type LoadedConfig } from '../../config/load-config.js';
import { ALL_KINDS, DESCRIPTIONS } from '../../core/policy-kinds.js';
import { httpClientNames } from '../../http/http-clients.js';
import { idempotentHandlers } from '../../idempotency/idempotency.feature.js';
import { requireKeysUrl } from '../../idempotency/keys-table.js';
import { findJobMethods } from '../../jobs/api/job-methods.js';
import { JobCatalog } from '../../jobs/job-catalog.js';
import { assertNoJobs } from '../../jobs/jobs.feature.js';
import { DEFAULT_LANE } from '../../jobs/jobs-settings.js';
import { optionsKnownBeforeStart } from '../../nest/config.feature.js';
import { AppProviders } from '../../nest/internals/app-providers.js';
import { appRoutes } from '../../nest/internals/app-routes.js';
import type { AppOptions } from '../../nest/module-options.js';
import { guardedMethodsOf, guardedPrototypes } from '../../registry/guarded-method.js';
import { type AppPipeline, PipelineCatalog } from '../../registry/pipeline-catalog.js';
import { PolicyCatalog } from '../../registry/policy-catalog.js';
import { instancesKey, PolicySettings } from '../../registry/policy-settings.js';
import { ResilienceRegistry } from '../../registry/registries.js';
import { lostWhileOff } from '../../registry/start-report.js';
import { boundOf, unmetRequirements, worstCaseOf, worstCaseTable } from '../../registry/worst-case.js';
import { ProtectedRoutes } from '../../routes/protected-routes.js';
import { SharedLimits } from '../../shared-limits/shared-limits.feature.js';

const OPTIONS_UNKNOWN =
  'The options of ResilienceModule come from a factory, which is not run, so its file, defaults and config are unchecked.';

/** A guarded method or a protected route. Null means none, or no bound. */
export interface MethodReport {
  name: string;
  policies: { kind: string; name: string }[];
  attempts: number;
  timeLimitMs: number | null;
  worstCaseMs: number | null;
}

interface AppReport {
  problems: ConfigProblem[];
  warnings: string[];
  methods: MethodReport[];
  worstCaseTable: string;
}

class UnopenedSharedLimits extends SharedLimits {
  override require(policy: string): void {
    this.chooseStore(policy);
  }
}

/** An app whose providers were not made. It takes the steps of a start, and goes on after a mistake. */
export class PreviewApp {
  /** Undefined when a factory gives them. */
  readonly options: AppOptions | undefined;
  private readonly modules: ModulesContainer;
  private readonly providers: AppProviders;
  /** A set, since the methods that share a policy all meet its mistake. */
  private readonly mistakes = new Set<string>();

  constructor(
    private readonly file: string,
    private readonly app: ModuleRef,
  ) {
    this.modules = app.get(ModulesContainer, { strict: false });
    this.options = optionsKnownBeforeStart(this.modules);
    this.providers = new AppProviders(this.modules);
  }

  inspect(config: LoadedConfig): AppReport {
    const catalog = this.buildPipelines(config);
    const warnings = this.options ? [] : [OPTIONS_UNKNOWN];
    const unused = this.unusedPolicies(catalog, config);
    // Code that has the registry may ask it for any name, though the start still refuses a second spelling.
    if (this.providers.isInjected(ResilienceRegistry)) {
      warnings.push(...unused.splice(0).map((path) => `No decorator or route uses ${path}.`));
      this.attempt(() => catalog.policies.refuseSecondSpellings());
    }
    unused.push(...this.unused('resilience.http.instances', config.settings.http.instances, httpClientNames, config));
    unused.push(...this.inspectJobs(config));

    this.attempt(() => {
      const [handler] = idempotentHandlers(this.modules);
      if (handler) requireKeysUrl(handler, config.settings);
    });
    for (const kind of ALL_KINDS) this.attempt(() => warnings.push(...lostWhileOff(catalog.policies, kind)));

    const problems = [
      ...Array.from(this.mistakes, (message) => ({ source: `${this.file}:`, message })),
      ...unused.map((path) => this.fitsNothing(path, config)),
      ...unmetRequirements(catalog.methods, config),
    ];
    const pipelines = [...catalog.byName.values()].flat();
    const methods = pipelines.map((pipeline) => reportOn(pipeline, pipelines));
    return { problems, warnings, methods, worstCaseTable: worstCaseTable(pipelines) };
  }

  private buildPipelines(config: LoadedConfig): PipelineCatalog {
    const prototypes = [...this.providers.prototypes(), ...this.providers.likelyProducts(guardedPrototypes())];
    const sharedTokens = new UnopenedSharedLimits(config.settings, this.options ?? {});
    const policies = new PolicyCatalog(new PolicySettings(config), {}, { sharedTokens });
    const catalog = new PipelineCatalog(policies, () => prototypes);
    for (const prototype of prototypes) this.attempt(() => catalog.declareClass(prototype));
    for (const prototype of prototypes) {
      for (const method of guardedMethodsOf(prototype)) this.attempt(() => catalog.ofMethod(method, prototype));
    }

    const routes = [...appRoutes(this.modules, new ApplicationConfig())];
    const protectedRoutes = new ProtectedRoutes(config, catalog);
    for (const route of config.settings.routes) {
      if (route.match) this.attempt(() => protectedRoutes.protect(route, routes));
    }
    return catalog;
  }

  private unusedPolicies({ byName, policies }: PipelineCatalog, config: LoadedConfig): string[] {
    const { routes, chaos } = config.settings;
    const ofPolicies = ALL_KINDS.flatMap((kind) => {
      const names = [...policies.names(kind), ...routes.flatMap((route) => Reflect.get(route, kind) ?? [])];
      return this.unused(instancesKey(kind), config.settings[kind].instances, names, config);
    });
    const allNames = [...byName.keys(), ...ALL_KINDS.flatMap((kind) => policies.names(kind))];
    return [...ofPolicies, ...this.unused('resilience.chaos.instances', chaos.instances, allNames, config)];
  }

  /** Gives the paths of the settings that fit no job. */
  private inspectJobs(config: LoadedConfig): string[] {
    const settings = config.settings.jobs;
    if (!settings) this.attempt(() => assertNoJobs(this.app));
    if (!settings?.enabled) return [];

    const catalog = new JobCatalog(this.app, config);
    const mistakesBefore = this.mistakes.size;
    for (const job of findJobMethods(this.modules.values())) this.attempt(() => catalog.register(job));
    // A job with a mistake has no type yet, and an app that only enqueues may share its worker's file.
    if (this.mistakes.size > mistakesBefore || catalog.jobs.length === 0) return [];

    const lanes = [DEFAULT_LANE, ...catalog.jobs.map(({ lane }) => lane)];
    return [
      ...this.unused('resilience.jobs.instances', settings.instances, catalog.types, config),
      ...this.unused('resilience.jobs.queues', settings.queues, lanes, config),
      ...catalog.unusedSchedules.filter((path) => !isOnlyInDefaults(config, path)),
    ];
  }

  /** The paths of the instances that none of the app's names fits. */
  private unused(section: string, instances: object, names: Iterable<string>, config: LoadedConfig): string[] {
    const instanceNames = new InstanceNames(section, instances);
    for (const name of names) this.attempt(() => instanceNames.use(name));
    return instanceNames.unusedPaths(config);
  }

  private fitsNothing(path: string, { origins }: LoadedConfig): ConfigProblem {
    const [, origin] = [...origins].find(([key]) => key.startsWith(`${path}.`)) ?? [];
    const source = origin?.source ?? `${this.file}:`;
    return { source, message: `${path} fits nothing in the app. Is its name spelled right?` };
  }

  private attempt(step: () => unknown): void {
    try {
      step();
    } catch (error) {
      this.mistakes.add((error as Error).message);
    }
  }
}

function reportOn(pipeline: AppPipeline, all: AppPipeline[]): MethodReport {
  const worstCase = worstCaseOf(pipeline, all);
  const bound = boundOf(worstCase);
  return {
    name: pipeline.name,
    policies: pipeline.policies.map((policy) => ({
      kind: DESCRIPTIONS.find(({ type }) => policy instanceof type)!.kind,
      name: policy.name,
    })),
    attempts: worstCase.attempts,
    timeLimitMs: worstCase.timeLimit ?? null,
    worstCaseMs: bound === Infinity ? null : bound,
  };
}
