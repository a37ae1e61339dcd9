import type { ExecutionContext } from '@nestjs/common';
import type { PolicyReply } from '../../core/failure/clients/remote-policies.js';

/** How one kind of handler answers with a policy's error. */
export interface Transport {
  /** Whether this process alone got the message. A broker may have given it to other replicas too. */
  isSoleRecipient(context: ExecutionContext): boolean;
  /** The exception that Nest's own filter for this transport sends on as `reply`. */
  exceptionFor(reply: PolicyReply, context: ExecutionContext): Error;
}
