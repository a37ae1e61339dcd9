import { CIRCUIT_BREAKER } from './circuit-breaker/circuit-breaker.description.js';
import { CONCURRENCY_LIMIT } from './concurrency-limit/concurrency-limit.description.js';
import { FALLBACK } from './fallback/fallback.description.js';
import { HEDGE } from './hedge/hedge.description.js';
import { RATE_LIMIT } from './rate-limit/rate-limit.description.js';
import { RETRY } from './retry/retry.description.js';
import { TIME_LIMIT } from './time-limit/time-limit.description.js';

/** Every policy, in the order that a call meets them. */
export const POLICIES = [FALLBACK, RETRY, HEDGE, RATE_LIMIT, CONCURRENCY_LIMIT, CIRCUIT_BREAKER, TIME_LIMIT] as const;
