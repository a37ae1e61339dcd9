import { type DynamicModule, Inject, Logger, Module, type Provider } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import { systemClock } from '../core/time/clock.js';
import { MethodBinder } from '../nest/decorators/method-binder.js';
import type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from '../nest/module-options.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { reportAtStart } from '../nest/policies/start-report.js';
import { appRoutes } from '../nest/routes/app-routes.js';
import { ProtectedRoutes } from '../nest/routes/protected-routes.js';
import { RESILIENCE_CLOCK, RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import type { Feature } from './feature.js';
import { healthFeature } from './health.feature.js';
import { httpFeature } from './http.feature.js';
import { jobsFeature } from './jobs.feature.js';
import { metricsFeature } from './metrics.feature.js';
import { policiesFeature } from './policies.feature.js';
import { routesFeature } from './routes.feature.js';
import { warmupFeature } from './warmup.feature.js';

const logger = new Logger('Resilience');

/** Import it once, in the root module. It is global. */
@Module({})
export class ResilienceModule {
  /** Reads `application.yaml` and the environment. */
  static forRoot(options: ResilienceModuleOptions = {}): DynamicModule {
    // A factory, because Nest may serialize a value to name the module, and these hold sockets and registries.
    const providers = [{ provide: RESILIENCE_OPTIONS, useFactory: () => options }];
    return assemble({ providers }, { configFirst: true });
  }

  /** As `forRoot`, with options that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: ResilienceModuleAsyncOptions): DynamicModule {
    const providers = [{ provide: RESILIENCE_OPTIONS, inject, useFactory }];
    return assemble({ imports, providers }, { configFirst: false });
  }

  /** @internal */
  constructor(@Inject(ModuleRef) private readonly own: ModuleRef) {}

  /** @internal Nest calls this only with an HTTP adapter, and before it mounts the app's middleware and routes. */
  configure(): void {
    this.orStop(() => {
      const { httpAdapter } = this.own.get(HttpAdapterHost, { strict: false });
      const routes = appRoutes(
        this.own.get(ModulesContainer, { strict: false }),
        this.own.get(ApplicationConfig),
      );
      this.own.get(OpenRoutes).mount(httpAdapter, routes);
      this.own.get(ProtectedRoutes).attach(routes);
    });
  }

  /** @internal */
  onModuleInit(): void {
    this.orStop(() => {
      const copies = [...this.own.get(ModulesContainer, { strict: false }).values()];
      if (copies.filter(({ metatype }) => metatype === ResilienceModule).length > 1) {
        throw new Error(
          'ResilienceModule is imported twice, which would double every limit. Keep one forRoot().',
        );
      }
      this.own.get(MethodBinder).start();
      this.own.get(PipelineCatalog).buildAll();
    });
  }

  /** @internal */
  onApplicationBootstrap(): void {
    reportAtStart(this.own.get(PipelineCatalog), logger);
  }

  /** Nobody closes an app that failed to start, and it must not go on counting as one that runs. */
  private orStop(step: () => void): void {
    try {
      step();
    } catch (error) {
      for (const binder of this.own.get(MethodBinder, { strict: false, each: true }))
        binder.onApplicationShutdown();
      throw error;
    }
  }
}

const CONFIG_PROVIDERS: Provider[] = [
  {
    provide: RESILIENCE_CONFIG,
    inject: [RESILIENCE_OPTIONS],
    useFactory({ file, config }: ResilienceModuleOptions): LoadedConfig {
      const loaded = loadConfig({ file, config });
      for (const warning of loaded.warnings) logger.warn(warning);
      return loaded;
    },
  },
  {
    provide: RESILIENCE_CLOCK,
    inject: [RESILIENCE_OPTIONS],
    useFactory: ({ clock }: ResilienceModuleOptions) => clock ?? systemClock,
  },
];

function assemble(options: Feature, binding: { configFirst: boolean }): DynamicModule {
  const features = [
    options,
    { providers: CONFIG_PROVIDERS },
    policiesFeature(binding),
    routesFeature(),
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
