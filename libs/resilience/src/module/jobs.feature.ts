import { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { PgliteStore } from '../jobs/embedded/pglite.store.js';
import { EmbeddedStore, findJobMethods, JobScheduler } from '../nest/job-tokens.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { WarmupRegistry } from '../warmup/warmup.registry.js';
import type { Feature } from './feature.js';

const ADD_THE_SECTION = 'Set resilience.jobs.url to a postgres:// or redis:// URL, or to embedded.';

export function jobsFeature(): Feature {
  // OpenRoutes is here so that it exists by the time that the dashboard asks for it.
  const inject = [ModuleRef, RESILIENCE_CONFIG, EmbeddedStore, OpenRoutes];
  return {
    providers: [
      { provide: EmbeddedStore, inject: [RESILIENCE_CONFIG, WarmupRegistry], useFactory: provideEmbeddedStore },
      { provide: JobScheduler, inject, useFactory: provideScheduler },
    ],
    exports: [EmbeddedStore, JobScheduler],
  };
}

async function provideEmbeddedStore({ settings: { jobs } }: LoadedConfig, warmup: WarmupRegistry): Promise<unknown> {
  if (!jobs?.enabled || jobs.url !== 'embedded') return undefined;
  const { PgliteStore } = await import('../jobs/embedded/pglite.store.js');
  const store = new PgliteStore(jobs.dataDir);
  warmup.add('embedded', () => store.query('SELECT 1'));
  return store;
}

async function provideScheduler(app: ModuleRef, config: LoadedConfig, embedded?: PgliteStore): Promise<JobScheduler> {
  const { jobs } = config.settings;
  if (jobs?.enabled) return (await import('../jobs/create-scheduler.js')).createScheduler(app, config, embedded);
  if (jobs) return refusing('Jobs are turned off by resilience.jobs.enabled.');
  function onModuleInit(): void {
    for (const [, { constructor }, method] of findJobMethods(app.get(ModulesContainer, { strict: false }))) {
      throw new Error(
        `${constructor.name}.${method} is a @Job, but the config has no jobs section. ${ADD_THE_SECTION}`,
      );
    }
  }
  return Object.assign(refusing(`Jobs are not configured. ${ADD_THE_SECTION}`), { onModuleInit });
}

/** Without a store an enqueue must fail, or the job would be lost in silence. */
function refusing(reason: string): JobScheduler {
  const refuse = (): Promise<never> => Promise.reject(new Error(reason));
  const methods = new Proxy({}, { get: (_, method) => (method === 'then' ? undefined : refuse) });
  return { of: () => methods as never, get: refuse, requeue: refuse, requeueFailed: refuse, cancel: refuse };
}
