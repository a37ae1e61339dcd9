import { propertyOf } from '../failure/causes.js';

const NEVER_MADE = Symbol.for('nestjs-resilience-starter.call-never-made');

/** Has no stack: one would mostly show a timer or a queue, and would cost most when an outage is on. */
export abstract class PolicyError extends Error {
  /** The name of the policy that ended the call. */
  readonly policy: string;
  /** On a refusal that ends a retried call: the last real failure. */
  declare cause?: unknown;
  declare stack: string;

  constructor(name: string, policy: string, message: string) {
    const { stackTraceLimit } = Error;
    // An assignment would throw under `--frozen-intrinsics`.
    Reflect.set(Error, 'stackTraceLimit', 0);
    super();
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);

    this.name = name;
    this.policy = policy;
    this.message = message;
    this.stack = `${name}: ${message}`;
  }
}

/** @internal */
export function markCallNeverMade(refusal: PolicyError, pipelineName: string): void {
  Object.defineProperty(refusal, NEVER_MADE, { value: pipelineName, configurable: true });
}

/** @internal A refusal that another call's work throws on may follow an effect of that work. */
export function unmarkCallNeverMade(error: unknown): void {
  if (callNeverMade(error) !== undefined) Reflect.deleteProperty(error as object, NEVER_MADE);
}

/** @internal The name of the pipeline whose call this error refused before any attempt's work had begun. */
export function callNeverMade(error: unknown): string | undefined {
  return propertyOf(error, NEVER_MADE) as string | undefined;
}
