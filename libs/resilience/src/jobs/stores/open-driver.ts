import { storeKindOf } from '../../stores/store-url.js';
import { embeddedDriver } from '../embedded/embedded.driver.js';
import type { PgliteStore } from '../embedded/pglite.store.js';
import { postgresDriver } from './postgres/postgres.driver.js';
import { redisDriver } from './redis.driver.js';
import type { DriverOptions, StoreDriver } from './store-driver.js';

/** The embedded store is opened now, so that a bad folder fails the start. A server is reached when first needed. */
export async function openDriver(options: DriverOptions, embedded: PgliteStore | undefined): Promise<StoreDriver> {
  if (embedded) return embeddedDriver(embedded, options);
  return storeKindOf(options.url) === 'redis' ? redisDriver(options) : postgresDriver(options);
}
