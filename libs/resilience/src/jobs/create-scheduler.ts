import type { ModuleRef } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { loadOptionalPeer } from '../nest/optional-peer.js';
import type { JobScheduler } from './api/job-scheduler.js';
import type { PgliteStore } from './embedded/pglite.store.js';
import { JobCatalog } from './job-catalog.js';

/** Loads the packages that the settings need, and no others. */
export async function createScheduler(
  app: ModuleRef,
  config: LoadedConfig,
  embedded?: PgliteStore,
): Promise<JobScheduler> {
  const settings = { ...config.settings.jobs!, queue: config.settings.jobs!.queue ?? config.settings.serviceName };
  const driver = embedded ? '@electric-sql/pglite' : /^redis/i.test(settings.url!) ? 'ioredis' : 'pg';
  const store = await loadOptionalPeer('resilience.jobs', `bullmq ${driver}`, async () => {
    const { createBackend } = await import('./bullmq/backend.js');
    const { StoreConnection } = await import('./bullmq/store-connection.js');
    return new StoreConnection(settings.queue, await createBackend(settings.url!, embedded));
  });
  // The embedded store has one connection, which a transaction of the app's would hold while the queue tried to open.
  if (embedded) await store.ready();
  if (settings.dashboard.enabled) {
    const packages = '@bull-board/api @bull-board/express';
    const board = await loadOptionalPeer(
      'resilience.jobs.dashboard',
      packages,
      () => import('./dashboard/dashboard.js'),
    );
    board.mountDashboard(app, store, settings);
  }
  const { AppScheduler } = await import('./bullmq/app.scheduler.js');
  return new AppScheduler(new JobCatalog(app, config), store, settings, app);
}
