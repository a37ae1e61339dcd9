import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import type { ResilienceSettings } from '../config/resilience.schema.js';
import type { BoundedLog } from '../events/bounded-log.js';
import type { ReadinessChecks } from '../health/readiness-checks.js';
import type { EmbeddedStore } from '../jobs/api/job-scheduler.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { Metrics } from '../metrics/metrics.js';
import { addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { SessionPool } from '../stores/postgres/session-pool.js';
import { checkStoreAddress, storeKindOf } from '../stores/store-url.js';
import { replyWatcherFor } from './answers.js';
import { Claims } from './claims.js';
import { IdempotentInterceptor, OutcomeCounts } from './idempotent.interceptor.js';
import type { KeyStore } from './key-store.js';
import { keysLocationOf, requireKeysUrl } from './keys-table.js';
import { PostgresKeyStore } from './postgres.store.js';
import { RedisKeyStore } from './redis.store.js';

/** Joins the store, the claims and the interceptor to an app that has idempotent routes. */
export class Idempotency {
  private readonly claims: Claims;
  private readonly counts: OutcomeCounts;

  constructor(
    handlers: string[],
    private readonly config: LoadedConfig,
    options: ResilienceModuleOptions,
    embedded: EmbeddedStore | undefined,
    readiness: ReadinessChecks,
    shutdown: Shutdown,
    metrics: Metrics,
    private readonly log: BoundedLog,
  ) {
    const store = openStore(handlers[0]!, config.settings, options, embedded);
    const claims = new Claims(store, config.settings.idempotency.lease);
    this.claims = claims;
    this.counts = new OutcomeCounts(handlers, metrics);

    // An answer may still be on its way to the store when its caller has gone.
    shutdown.onDrain(() => shutdown.waitWhile(() => claims.isBusy));
    readiness.add(function idempotencyStore() {
      const reason = claims.misconfiguration && publicReason(claims.misconfiguration);
      return { idempotencyStore: reason ? { status: 'down', reason } : { status: 'up' } };
    });
  }

  attach(adapter: AbstractHttpAdapter, app: ApplicationConfig): void {
    const { serviceName } = this.config.settings;
    const watchReply = replyWatcherFor(adapter);
    addOutermostInterceptor(
      app,
      new IdempotentInterceptor(serviceName, this.claims, watchReply, this.counts, this.log),
    );
  }

  start(): void {
    this.claims.start();
  }

  onApplicationShutdown(): void {
    this.claims.close();
  }
}

function openStore(
  handler: string,
  settings: ResilienceSettings,
  { idempotencyConnection, jobConnection }: ResilienceModuleOptions,
  embedded: EmbeddedStore | undefined,
): KeyStore {
  const { idempotency, jobs } = settings;
  const location = keysLocationOf(settings);
  const { schema } = location;
  const url = requireKeysUrl(handler, settings);

  const leaseMs = Math.ceil(idempotency.lease);
  const keepMs = Math.ceil(idempotency.keep);
  const times = { leaseMs, keepMs, keepUnansweredMs: Math.max(keepMs, leaseMs) };
  if (url === 'embedded') {
    const database = { query: embedded!.query.bind(embedded), close: () => {} };
    return new PostgresKeyStore(database, location, times);
  }

  checkStoreAddress('idempotency', 'idempotencyConnection', { url, connection: idempotencyConnection });
  const connection = idempotencyConnection ?? (url === jobs?.url ? jobConnection : undefined);
  if (storeKindOf(url) === 'redis') return new RedisKeyStore(url, connection, times);
  return new PostgresKeyStore(new SessionPool({ url, connection, schema }), location, times);
}
