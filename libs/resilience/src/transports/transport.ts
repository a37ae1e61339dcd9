import type { ExecutionContext } from '@nestjs/common';
import type { PolicyReply } from '../core/failure/clients/remote-policies.js';

/** How one kind of handler answers with a policy's error. */
export interface Transport {
  /** Whether this process alone got the message. A broker may have given it to other replicas too. */
  isSoleRecipient(context: ExecutionContext): boolean;
  /**
   * What becomes of a request that comes as the servers are closing, whose reply would be lost.
   * `handle` is for one that would itself be lost otherwise.
   */
  whileClosing(context: ExecutionContext): 'refuse' | 'ignore' | 'handle';
  /** The exception that Nest's own filter for this transport sends on as `reply`. */
  exceptionFor(reply: PolicyReply, context: ExecutionContext): Error;
}
