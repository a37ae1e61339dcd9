import type { ModuleRef } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { Tracer } from '../core/engine/tracer.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { checkPackages } from '../packages/optional-packages.js';
import { RESILIENCE_OPTIONS } from '../nest/feature.js';
import { storeKindOf } from '../stores/store-url.js';
import type { AppScheduler } from './app.scheduler.js';
import type { PgliteStore } from './embedded/pglite.store.js';
import { JobCatalog } from './job-catalog.js';
import { JobOrigins } from './job-origins.js';
import { checkJobConnection, PACKAGES } from './stores/store-driver.js';

/** Loads the packages that the settings need, and no others. */
export async function createScheduler(
  app: ModuleRef,
  config: LoadedConfig,
  embedded: PgliteStore | undefined,
  tracer: Tracer | undefined,
): Promise<AppScheduler> {
  const { jobs, serviceName } = config.settings;
  const settings = { ...jobs!, url: jobs!.url!, queue: jobs!.queue ?? serviceName };
  const { jobConnection, jobContext } = app.get<ResilienceModuleOptions>(RESILIENCE_OPTIONS);
  checkJobConnection(jobConnection);
  const origins = new JobOrigins(tracer, jobContext);

  checkPackages('resilience.jobs', PACKAGES[storeKindOf(settings.url)]);

  const { StoreConnection } = await import('./bullmq/store-connection.js');
  const store = await StoreConnection.create({ ...settings, connection: jobConnection }, embedded);
  const { AppScheduler } = await import('./app.scheduler.js');
  const catalog = new JobCatalog(app, config);
  const scheduler = new AppScheduler(catalog, origins, store, settings, app);
  if (settings.dashboard.enabled) {
    const { mountDashboard } = await import('./dashboard/dashboard.js');
    mountDashboard(app, scheduler);
  }
  return scheduler;
}
