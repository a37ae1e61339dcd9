import type { ExecuteOptions } from '../call/call.js';
import type { Work } from '../call/context.js';
import type { RetryOptions } from './retry.options.js';
import { RetryPolicy } from './retry.policy.js';

/** Retries a block of code, under the name that Spring gives it. */
export class RetryTemplate {
  private readonly policy: RetryPolicy;

  constructor(policy: RetryPolicy | RetryOptions = {}) {
    this.policy = policy instanceof RetryPolicy ? policy : new RetryPolicy(policy);
  }

  invoke<T>(work: Work<T>, options?: ExecuteOptions): Promise<T> {
    return this.policy.execute(work, options);
  }
}
