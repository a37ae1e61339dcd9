import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { catchError, NEVER, type Observable, throwError } from 'rxjs';
import { unlessItThrows } from '../core/failure/causes.js';
import { MAY_HAVE_HAPPENED_TRAILER } from '../core/failure/clients/grpc.js';
import { type PolicyReply, recognizePolicyReply } from '../core/failure/clients/remote-policies.js';
import { handlerName, handlerNeverRan, policyReplyTo, SHUTTING_DOWN } from './policy-reply.js';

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

interface App {
  /** By the type of Nest's execution context. */
  readonly transports: ReadonlyMap<string, Transport>;
  readonly shutdown: { readonly isRefusing: boolean };
}

/** Turns a policy's uncaught error into its transport's own exception. It is no filter, so the app's filters run. */
export class ReplyInterceptor implements NestInterceptor {
  /** Undefined in an instance that Nest made, for another app of this process that has the same handler. */
  // oxlint-disable-next-line typescript/no-useless-default-assignment -- Nest warns of a parameter with no default.
  constructor(private readonly app: App | undefined = undefined) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const transport = this.app?.transports.get(context.getType());
    if (!transport) return next.handle();

    const action = this.app!.shutdown.isRefusing ? transport.whileClosing(context) : 'handle';
    if (action === 'ignore') return NEVER;
    if (action === 'refuse') return throwError(() => transport.exceptionFor(SHUTTING_DOWN, context));

    return next.handle().pipe(catchError((error: unknown) => throwError(() => translate(error, context, transport))));
  }
}

function translate(error: unknown, context: ExecutionContext, transport: Transport): unknown {
  const reply = policyReplyTo(error);
  if (!reply) return withoutPassedOnRefusal(error);

  const hadNoEffect = transport.isSoleRecipient(context) && handlerNeverRan(error, handlerName(context));
  const exception = transport.exceptionFor({ ...reply, mayHaveHappened: !hadNoEffect }, context);
  return Object.defineProperty(exception, 'cause', { value: error, writable: true, configurable: true });
}

/** A handler that passes on another service's refusal has itself run, whatever that says. */
function withoutPassedOnRefusal(error: unknown): unknown {
  type Payload = { metadata: { remove(key: string): void } };
  const payload = unlessItThrows(() => (error as { getError(): Payload }).getError());
  if (recognizePolicyReply(payload)) Reflect.set(payload!, 'mayHaveHappened', true);
  unlessItThrows(() => payload?.metadata?.remove(MAY_HAVE_HAPPENED_TRAILER));
  return error;
}
