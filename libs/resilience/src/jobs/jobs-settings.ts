import type { LoadedConfig } from '../config/load-config.js';

/** The `jobs` section, with the queue's name filled in. */
export type JobsSettings = NonNullable<LoadedConfig['settings']['jobs']> & { queue: string };
