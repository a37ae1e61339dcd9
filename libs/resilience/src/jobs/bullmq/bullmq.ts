import { requirePackage } from '../../packages/optional-packages.js';

/** BullMQ's classes and functions. Import only types from `'bullmq'`: under that name the app may have its own release. */
export const bullmq = requirePackage('bullmq');
