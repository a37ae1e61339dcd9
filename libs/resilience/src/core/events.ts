import { callSafely } from './call-safely.js';

export type CircuitState = 'closed' | 'open' | 'half-open';

/** Published for every failed attempt under a retry, the last one too. */
export class MethodRetryEvent {
  readonly type = 'retry';
  /** No further attempt follows. */
  readonly last: boolean;

  constructor(
    readonly method: string,
    /** From 1. */
    readonly attempt: number,
    /** What was thrown or, under `whenResult`, returned. */
    readonly error: unknown,
    /** The wait before the next attempt; undefined after the last. */
    readonly delayMs: number | undefined,
  ) {
    this.last = delayMs === undefined;
  }
}

/** Published when a breaker changes state, with the rates (in percent) that it had measured until then. */
export class CircuitStateChangedEvent {
  readonly type = 'circuit-state';

  constructor(
    readonly name: string,
    readonly from: CircuitState,
    readonly to: CircuitState,
    readonly reason: 'rates' | 'wait-over' | 'probes-hung' | 'operator',
    readonly calls: number,
    readonly failureRate: number,
    readonly slowCallRate: number,
  ) {}
}

export type PolicyEvent = MethodRetryEvent | CircuitStateChangedEvent;

type Publisher = { readonly onEvent: ((event: PolicyEvent) => unknown) | undefined };

/** @internal A shared policy and the pipeline that it serves may each have a listener. */
export function publish(event: PolicyEvent, policy: Publisher, pipeline?: Publisher): void {
  if (policy.onEvent) callSafely(policy.onEvent, event);
  if (pipeline?.onEvent && pipeline.onEvent !== policy.onEvent) callSafely(pipeline.onEvent, event);
}
