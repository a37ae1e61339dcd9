import { PolicyError } from '../../engine/policy.error.js';

const EXPLANATIONS = {
  'queue-full': 'every slot is taken and its queue is full',
  'max-wait': 'no slot came free within maxWait',
  abandoned: 'its slots are held by abandoned calls whose work has not ended',
  're-entry': 're-entry would deadlock, since every holder would be waiting on a nested call to the same limit',
};

/** The concurrency limit refused the call, which was not made. */
export class ConcurrencyLimitExceededError extends PolicyError {
  constructor(
    policy: string,
    readonly reason: 'queue-full' | 'max-wait' | 'abandoned' | 're-entry' = 'queue-full',
  ) {
    const message = `Concurrency limit "${policy}" refused the call: ${EXPLANATIONS[reason]}.`;
    super('ConcurrencyLimitExceededError', policy, message);
  }
}
