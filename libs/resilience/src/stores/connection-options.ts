import { propertyOf } from '../core/failure/causes.js';

/** Refuses an option of `forRoot` that pg or ioredis would misread. It quotes no value, since any may be secret. */
export function checkConnectionOptions(name: string, urlKey: string, options: unknown): void {
  if (options === undefined) return;
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError(`${name} must be an object of options for pg or ioredis. A URL goes in ${urlKey}.`);
  }
  if (typeof propertyOf(options, 'connect') === 'function') {
    throw new TypeError(`${name} takes options, not a client or a pool. The store opens its own connections.`);
  }
}
