import { type DynamicModule, Inject, Logger, Module } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { refuseAll } from './config/config.error.js';
import { Binder } from './decorators/binder.js';
import type {
  ResilienceExtension,
  ResilienceModuleAsyncOptions,
  ResilienceModuleOptions,
} from './nest/module-options.js';
import { OpenRoutes } from './management/open-routes.js';
import { PipelineCatalog } from './registry/pipeline-catalog.js';
import { reportAtStart } from './registry/start-report.js';
import { unmetRequirements } from './registry/worst-case.js';
import { AppProviders, providersOf } from './nest/internals/app-providers.js';
import { appRoutes } from './nest/internals/app-routes.js';
import { HttpRoutes, routesFeature } from './routes/routes.feature.js';
import { RESILIENCE_CONFIG } from './nest/feature.js';
import { asFactory, configFeature, extensionModule } from './nest/config.feature.js';
import { eventsFeature } from './events/events.feature.js';
import { healthFeature } from './health/health.feature.js';
import { httpFeature } from './http/http.feature.js';
import { jobsFeature } from './jobs/jobs.feature.js';
import { IDEMPOTENCY, idempotencyFeature } from './idempotency/idempotency.feature.js';
import type { Idempotency } from './idempotency/idempotency.js';
import { lifecycleFeature } from './lifecycle/lifecycle.feature.js';
import { loadSheddingFeature } from './load-shedding/load-shedding.feature.js';
import { metricsFeature } from './metrics/metrics.feature.js';
import { managementFeature } from './management/management.feature.js';
import { decoratorsFeature } from './decorators/decorators.feature.js';
import type { HttpCallers } from './propagation/http-callers.js';
import { PROPAGATION, propagationFeature } from './propagation/propagation.feature.js';
import { reloadFeature } from './reload/reload.feature.js';
import { sharedLimitsFeature } from './shared-limits/shared-limits.feature.js';
import { tracingFeature } from './tracing/tracing.feature.js';
import { transportsFeature } from './transports/transports.feature.js';
import { warmupFeature } from './warmup/warmup.feature.js';

const IMPORTED_TWICE =
  'ResilienceModule is imported twice, which doubles every limit. ' +
  "Keep one forRoot. To add to a wrapper module's options, use ResilienceModule.extend.";
const IMPORTED_WITHOUT_FOR_ROOT =
  'ResilienceModule is imported without forRoot. ' +
  'Import ResilienceModule.forRoot() once, in the root module: it is global.';

/** Import it once, in the root module. It is global. */
@Module({})
export class ResilienceModule {
  /** Reads `application.yaml` and the environment. */
  static forRoot(options: ResilienceModuleOptions = {}): DynamicModule {
    return assemble(asFactory(options));
  }

  /** As `forRoot`, with options that come from other providers. */
  static forRootAsync(options: ResilienceModuleAsyncOptions): DynamicModule {
    return assemble(options);
  }

  /** Adds a service's own options to those of a wrapper module that has called `forRoot`. Import it once. */
  static extend(options: ResilienceExtension): DynamicModule {
    return extensionModule(asFactory(options));
  }

  /** As `extend`, with options that come from other providers. */
  static extendAsync(options: ResilienceModuleAsyncOptions): DynamicModule {
    return extensionModule(options);
  }

  /** @internal */
  constructor(
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  /** @internal Nest calls this only with an HTTP adapter, and before it mounts the app's middleware and routes. */
  configure(): void {
    this.runStartStep(() => {
      const { httpAdapter } = this.moduleRef.get(HttpAdapterHost, { strict: false });
      const app = this.moduleRef.get(ApplicationConfig);
      const routes = appRoutes(this.modules, app);
      this.moduleRef.get(HttpRoutes).attach(httpAdapter, routes);
      // Each goes outside those before it: an expired request takes no key, and a replay waits for no limit.
      this.moduleRef.get<Idempotency | undefined>(IDEMPOTENCY)?.attach(httpAdapter, app);
      this.moduleRef.get<HttpCallers | undefined>(PROPAGATION)?.attach(app);
      this.moduleRef.get(OpenRoutes).mount(httpAdapter, routes);
    });
  }

  /** @internal */
  onModuleInit(): void {
    this.runStartStep(() => {
      new AppProviders(this.modules).assertFinds(this, this.moduleRef.get(RESILIENCE_CONFIG));
      const binder = this.moduleRef.get(Binder);
      binder.bindProducts();
      binder.starting = false;
      const catalog = this.moduleRef.get(PipelineCatalog);
      catalog.buildAll();
      refuseAll(unmetRequirements(catalog.methods, this.moduleRef.get(RESILIENCE_CONFIG)));
    });
  }

  /** @internal */
  onApplicationBootstrap(): void {
    const catalog = this.moduleRef.get(PipelineCatalog);
    const config = this.moduleRef.get(RESILIENCE_CONFIG);
    reportAtStart(catalog, config, new Logger('Resilience'));
  }

  private runStartStep(step: () => void): void {
    const copies = providersOf(this.modules, ResilienceModule);
    // Only a copy that came from forRoot has a binder.
    const binders = providersOf(this.modules, Binder).map(({ instance }): Binder => instance);
    try {
      if (binders.length > 1) throw new Error(IMPORTED_TWICE);
      if (binders.length < copies.length) throw new Error(IMPORTED_WITHOUT_FOR_ROOT);
      step();
    } catch (error) {
      // Nobody closes an app that failed to start, and it must not go on counting as one that runs.
      for (const binder of binders) binder.onApplicationShutdown();
      throw error;
    }
  }
}

function assemble(options: ResilienceModuleAsyncOptions): DynamicModule {
  const features = [
    configFeature(options),
    decoratorsFeature(),
    lifecycleFeature(),
    eventsFeature(),
    routesFeature(),
    tracingFeature(),
    managementFeature(),
    metricsFeature(),
    sharedLimitsFeature(),
    reloadFeature(),
    warmupFeature(),
    healthFeature(),
    loadSheddingFeature(),
    httpFeature(),
    jobsFeature(),
    idempotencyFeature(),
    transportsFeature(),
    propagationFeature(),
  ];
  return {
    module: ResilienceModule,
    global: true,
    imports: features.flatMap((feature) => feature.imports ?? []),
    providers: features.flatMap((feature) => feature.providers ?? []),
    exports: features.flatMap((feature) => feature.exports ?? []),
  };
}
