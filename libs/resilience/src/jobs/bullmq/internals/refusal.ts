import { propertyOf } from '../../../core/failure/causes.js';

/** The store answered that the job is gone, in another state, or another worker's. BullMQ gives those a negative code. */
export function isRefusal(error: unknown): boolean {
  const code = propertyOf(error, 'code');
  return typeof code === 'number' && code < 0;
}
