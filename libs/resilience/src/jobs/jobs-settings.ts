import type { ResilienceSettings } from '../config/index.js';

/** The `jobs` section of an app that has them on. */
export type JobsSettings = NonNullable<ResilienceSettings['jobs']> & { url: string; queue: string };
