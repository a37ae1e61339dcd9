import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { Lookup } from '../config/placeholders.js';
import type { Metrics } from '../metrics/metrics.js';
import type { JobScheduler } from '../nest/job-tokens.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import type { OpenRoutes } from '../nest/open-routes.js';
import { loadOptionalPeer } from '../nest/optional-peer.js';
import type { ResilienceEvents } from '../nest/resilience-events.js';
import type { Shutdown } from '../nest/shutdown.js';
import type { Backend } from './bullmq/backend.js';
import { dashboardGuard } from './dashboard/dashboard.guard.js';
import type { PgliteStore } from './embedded/pglite.store.js';
import { JobCatalog } from './job-catalog.js';
import type { JobsSettings } from './jobs-settings.js';

export interface AppParts {
  readonly modules: ModulesContainer;
  readonly moduleRef: ModuleRef;
  readonly lookup: Lookup;
  readonly options: ResilienceModuleOptions;
  readonly events: ResilienceEvents;
  readonly metrics: Metrics;
  readonly shutdown: Shutdown;
  readonly routes: OpenRoutes;
  readonly embedded: PgliteStore | undefined;
}

/** Loads the packages that these settings need, and no others. */
export async function createScheduler(settings: JobsSettings, app: AppParts): Promise<JobScheduler> {
  const guard = settings.dashboard.enabled && dashboardGuard(settings.dashboard, app.options.authorize);
  const board =
    guard &&
    (await loadOptionalPeer(
      'resilience.jobs.dashboard',
      'bullmq @bull-board/api @bull-board/express',
      () => import('./dashboard/dashboard.js'),
    ));
  const backend = await createBackend(settings.url, app.embedded);
  const { StoreConnection } = await import('./bullmq/store-connection.js');
  const { BullmqScheduler } = await import('./bullmq/bullmq.scheduler.js');

  const connection = new StoreConnection(settings.queue, backend);
  const catalog = new JobCatalog(app.modules, app.moduleRef, app.lookup);
  const scheduler = new BullmqScheduler(catalog, connection, settings, app.metrics, app.events.publish);
  app.shutdown.onDrain((graceOver) => scheduler.drain(graceOver));
  if (guard && board) {
    app.routes.use('jobs.dashboard.path', settings.dashboard.path, board.dashboard(connection, settings, guard));
  }
  return scheduler;
}

async function createBackend(url: string, embedded: PgliteStore | undefined): Promise<Backend> {
  const load = <T>(driver: string, module: () => Promise<T>): Promise<T> =>
    loadOptionalPeer('resilience.jobs', `bullmq ${driver}`, module);
  if (embedded) {
    await embedded.open();
    return (await import('./bullmq/sql.backend.js')).embeddedBackend(embedded);
  }
  if (/^redis/i.test(url))
    return new (await load('ioredis', () => import('./bullmq/redis.backend.js'))).RedisBackend(url);
  return (await load('pg', () => import('./bullmq/postgres.backend.js'))).postgresBackend(url);
}
