import { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { PgliteStore } from '../jobs/embedded/pglite.store.js';
import { Metrics } from '../metrics/metrics.js';
import { AppProviders } from '../nest/app-providers.js';
import { EmbeddedStore, findJobProviders, jobMethodsOf, JobScheduler } from '../nest/job-tokens.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { ResilienceEvents } from '../nest/resilience-events.js';
import { Shutdown } from '../nest/shutdown.js';
import { RESILIENCE_CONFIG, RESILIENCE_OPTIONS } from '../nest/tokens.js';
import { WarmupRegistry } from '../warmup/warmup.registry.js';
import type { Feature } from './feature.js';

const ADD_THE_SECTION = 'Set resilience.jobs.url to a postgres:// or redis:// URL, or to embedded.';

export function jobsFeature(): Feature {
  return {
    providers: [
      { provide: EmbeddedStore, inject: [RESILIENCE_CONFIG, WarmupRegistry], useFactory: provideEmbeddedStore },
      {
        provide: JobScheduler,
        inject: [
          RESILIENCE_CONFIG,
          RESILIENCE_OPTIONS,
          ModulesContainer,
          ModuleRef,
          ResilienceEvents,
          Metrics,
          Shutdown,
          OpenRoutes,
          EmbeddedStore,
        ],
        useFactory: provideScheduler,
      },
    ],
    exports: [EmbeddedStore, JobScheduler],
  };
}

async function provideEmbeddedStore(
  { settings: { jobs } }: LoadedConfig,
  warmup: WarmupRegistry,
): Promise<PgliteStore | undefined> {
  if (!jobs?.enabled || jobs.url !== 'embedded') return undefined;
  const { PgliteStore } = await import('../jobs/embedded/pglite.store.js');
  const store = new PgliteStore(jobs.dataDir);
  warmup.add('embedded', () => store.query('SELECT 1'));
  return store;
}

async function provideScheduler(
  config: LoadedConfig,
  options: ResilienceModuleOptions,
  modules: ModulesContainer,
  moduleRef: ModuleRef,
  events: ResilienceEvents,
  metrics: Metrics,
  shutdown: Shutdown,
  routes: OpenRoutes,
  embedded: PgliteStore | undefined,
): Promise<JobScheduler> {
  const { jobs, serviceName } = config.settings;
  if (!jobs) return new AbsentScheduler(`Jobs are not configured. ${ADD_THE_SECTION}`, modules);
  if (!jobs.enabled) return new AbsentScheduler('Jobs are turned off by resilience.jobs.enabled.');
  const { createScheduler } = await import('../jobs/create-scheduler.js');
  const lookup = (key: string): unknown => config.lookup(key) ?? new AppProviders(modules).configService()?.get(key);
  return createScheduler(
    { ...jobs, url: jobs.url!, queue: jobs.queue ?? serviceName },
    { modules, moduleRef, lookup, options, events, metrics, shutdown, routes, embedded },
  );
}

/** Without a store an enqueue must fail, or the job would be lost in silence. */
class AbsentScheduler extends JobScheduler {
  private readonly refuse = (): Promise<never> => Promise.reject(new Error(this.reason));
  readonly get = this.refuse;
  readonly requeue = this.refuse;
  readonly requeueFailed = this.refuse;
  readonly cancel = this.refuse;

  /** With `modules`, a `@Job` in one of them fails the start. */
  constructor(
    private readonly reason: string,
    private readonly modules?: ModulesContainer,
  ) {
    super();
  }

  of(): never {
    return new Proxy({}, { get: (_, method) => (method === 'then' ? undefined : this.refuse) }) as never;
  }

  onModuleInit(): void {
    const [first] = this.modules ? findJobProviders(this.modules) : [];
    if (!first) return;
    const [method] = jobMethodsOf(first.prototype)!.keys();
    throw new Error(
      `${first.prototype.constructor.name}.${method} is a @Job, but the config has no jobs section. ${ADD_THE_SECTION}`,
    );
  }
}
