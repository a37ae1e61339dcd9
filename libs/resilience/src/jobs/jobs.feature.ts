import { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import type { Tracer } from '../core/engine/tracer.js';
import { ReadinessChecks } from '../health/readiness-checks.js';
import { EmbeddedStore, JobScheduler } from './api/job-scheduler.js';
import { enqueuersOf, findJobMethods } from './api/job-methods.js';
import type { PgliteStore } from './embedded/pglite.store.js';
import { OpenRoutes } from '../management/open-routes.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_TRACER } from '../nest/feature.js';
import { WarmupRegistry } from '../warmup/warmup.registry.js';

const ADD_THE_SECTION = 'Set resilience.jobs.url to a postgres:// or redis:// URL, or to embedded.';

export function jobsFeature(): Feature {
  // OpenRoutes is here so that it exists by the time that the dashboard asks for it.
  const inject = [ModuleRef, RESILIENCE_CONFIG, ReadinessChecks, EmbeddedStore, RESILIENCE_TRACER, OpenRoutes];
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
  const { PgliteStore } = await import('./embedded/pglite.store.js');
  const store = new PgliteStore(jobs);
  warmup.add('embedded', () => store.query('SELECT 1'));
  return store;
}

async function provideScheduler(
  app: ModuleRef,
  config: LoadedConfig,
  readiness: ReadinessChecks,
  embedded: PgliteStore | undefined,
  tracer: Tracer | undefined,
): Promise<JobScheduler> {
  const { jobs } = config.settings;
  if (!jobs) {
    const scheduler = refusingScheduler(`Jobs are not configured. ${ADD_THE_SECTION}`);
    return Object.assign(scheduler, { onModuleInit: () => assertNoJobs(app) });
  }
  if (!jobs.enabled) return refusingScheduler('Jobs are turned off by resilience.jobs.enabled.');

  const { createScheduler } = await import('./create-scheduler.js');
  const scheduler = await createScheduler(app, config, embedded, tracer);
  readiness.add(async function jobStore() {
    const reason = await scheduler.connection.status.whyNotReady();
    return { jobStore: reason === undefined ? { status: 'up' } : { status: 'down', reason: publicReason(reason) } };
  });
  return scheduler;
}

export function assertNoJobs(app: ModuleRef): void {
  const modules = app.get(ModulesContainer, { strict: false });
  const [job] = findJobMethods(modules.values());
  if (!job) return;
  const label = `${job.prototype.constructor.name}.${job.method}`;
  throw new Error(`${label} is a @Job, but the config has no jobs section. ${ADD_THE_SECTION}`);
}

/** Without a store an enqueue must fail, or the job would be lost in silence. */
function refusingScheduler(reason: string): JobScheduler {
  const refuse = (): Promise<never> => Promise.reject(new Error(reason));
  return {
    of: (provider) => enqueuersOf(provider, refuse),
    get: refuse,
    list: refuse,
    abort: refuse,
    requeue: refuse,
    requeueFailed: refuse,
    resolve: refuse,
    cancel: refuse,
  };
}
