import { propertyOf } from '../../core/failure/causes.js';

/** Refuses a `forRoot({ jobConnection })` that a driver would misread. It quotes no value, since any may be secret. */
export function checkJobConnection(options: unknown): void {
  if (options === undefined) return;
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError('jobConnection must be an object of options for pg or ioredis. A URL goes in jobs.url.');
  }
  if (typeof propertyOf(options, 'connect') === 'function') {
    throw new TypeError('jobConnection takes options, not a client or a pool. The store opens its own connections.');
  }
  if (Number(propertyOf(options, 'max') ?? Infinity) < 2) {
    throw new RangeError('jobConnection.max must be at least 2, since one connection only listens for new jobs.');
  }
}
