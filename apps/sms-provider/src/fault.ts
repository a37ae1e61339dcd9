import * as v from 'valibot';

const count = v.pipe(v.number(), v.integer(), v.minValue(1));

export const FaultSchema = v.strictObject({
  mode: v.picklist(['up', 'down', 'flaky', 'slow', 'rate-limited', 'lost-reply']),
  /** Hits this many calls, then the provider is up again. Default: no end. */
  times: v.optional(count),
  /** Hits every nth call only. Default: 2 when flaky, else 1. */
  every: v.optional(count),
  /** How long a slow call takes. */
  delayMs: v.optional(v.pipe(count, v.maxValue(600_000)), 30_000),
  /** How many calls a second pass the rate limit. */
  perSecond: v.optional(count, 1),
  /** Whether a repeated `Idempotency-Key` is recognised. Many real providers take none. */
  honoursKey: v.optional(v.boolean(), true),
});

export type Fault = v.InferOutput<typeof FaultSchema>;
