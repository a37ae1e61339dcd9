import { type DynamicModule, Inject, Logger, Module } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { Binder } from '../nest/decorators/binder.js';
import type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from '../nest/module-options.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { reportAtStart } from '../nest/policies/start-report.js';
import { appRoutes } from '../nest/routes/app-routes.js';
import { ProtectedRoutes } from '../nest/routes/protected-routes.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import { baseFeature } from './base.feature.js';
import type { Feature } from './feature.js';
import { healthFeature } from './health.feature.js';
import { httpFeature } from './http.feature.js';
import { jobsFeature } from './jobs.feature.js';
import { metricsFeature } from './metrics.feature.js';
import { openRoutesFeature } from './open-routes.feature.js';
import { tracingFeature } from './tracing.feature.js';
import { warmupFeature } from './warmup.feature.js';

const IMPORT_ONCE = 'Import ResilienceModule.forRoot() once, in the root module: it is global.';

/** Import it once, in the root module. It is global. */
@Module({})
export class ResilienceModule {
  /** Reads `application.yaml` and the environment. */
  static forRoot(options: ResilienceModuleOptions = {}): DynamicModule {
    // A factory, because Nest may serialize a value to name the module, and these hold sockets and registries.
    return assemble({ useFactory: () => options }, { configFirst: true });
  }

  /** As `forRoot`, with options that come from other providers. */
  static forRootAsync(options: ResilienceModuleAsyncOptions): DynamicModule {
    return assemble(options, { configFirst: false });
  }

  /** @internal */
  constructor(@Inject(ModuleRef) private readonly own: ModuleRef) {}

  /** @internal Nest calls this only with an HTTP adapter, and before it mounts the app's middleware and routes. */
  configure(): void {
    this.startStep((modules) => {
      const routes = [...appRoutes(modules, this.own.get(ApplicationConfig))];
      this.own.get(OpenRoutes).mount(this.own.get(HttpAdapterHost, { strict: false }).httpAdapter, routes);
      this.own.get(ProtectedRoutes).attach(routes);
    });
  }

  /** @internal */
  onModuleInit(): void {
    this.startStep(() => {
      this.own.get(Binder).bindProducts();
      this.own.get(Binder).starting = false;
      this.own.get(PipelineCatalog).buildAll();
    });
  }

  /** @internal */
  onApplicationBootstrap(): void {
    reportAtStart(this.own.get(PipelineCatalog), this.own.get(RESILIENCE_CONFIG), new Logger('Resilience'));
  }

  /** Nobody closes an app that failed to start, and it must not go on counting as one that runs. */
  private startStep(step: (modules: ModulesContainer) => void): void {
    const modules = this.own.get(ModulesContainer, { strict: false });
    const copies = [...modules.values()].filter(({ metatype }) => metatype === ResilienceModule);
    const binders = copies.flatMap((copy) => copy.getProviderByKey<Binder>(Binder)?.instance ?? []);
    try {
      if (binders.length > 1)
        throw new Error('ResilienceModule is imported twice, which doubles every limit. Keep one.');
      if (binders.length < copies.length)
        throw new Error(`ResilienceModule is imported without forRoot. ${IMPORT_ONCE}`);
      step(modules);
    } catch (error) {
      for (const binder of binders) binder.onApplicationShutdown();
      throw error;
    }
  }
}

function assemble(
  { imports, ...factory }: ResilienceModuleAsyncOptions,
  binding: { configFirst: boolean },
): DynamicModule {
  const options: Feature = { imports, providers: [{ provide: RESILIENCE_OPTIONS, ...factory }] };
  const features = [
    options,
    baseFeature(binding),
    tracingFeature(),
    openRoutesFeature(),
    metricsFeature(),
    warmupFeature(),
    healthFeature(),
    httpFeature(),
    jobsFeature(),
  ];
  return {
    module: ResilienceModule,
    global: true,
    imports: features.flatMap((feature) => feature.imports ?? []),
    providers: features.flatMap((feature) => feature.providers ?? []),
    exports: features.flatMap((feature) => feature.exports ?? []),
  };
}
