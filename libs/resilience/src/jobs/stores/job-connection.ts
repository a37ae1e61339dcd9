import { propertyOf } from '../../core/failure/causes.js';
import { checkConnectionOptions } from '../../stores/connection-options.js';

/** Refuses a `forRoot({ jobConnection })` that a driver would misread. */
export function checkJobConnection(options: unknown): void {
  checkConnectionOptions('jobConnection', 'jobs.url', options);
  if (Number(propertyOf(options, 'max') ?? Infinity) < 2) {
    throw new RangeError('jobConnection.max must be at least 2, since one connection only listens for new jobs.');
  }
}
