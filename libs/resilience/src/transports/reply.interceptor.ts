import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { catchError, NEVER, type Observable, throwError } from 'rxjs';
import { unlessItThrows } from '../core/failure/causes.js';
import { MAY_HAVE_HAPPENED_TRAILER } from '../core/failure/clients/grpc.js';
import { type PolicyReply, recognizePolicyReply } from '../core/failure/clients/remote-policies.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import { interceptHandler, type MessageHandler } from '../nest/internals/message-handlers.js';
import {
  type ExceptionFor,
  isRedis,
  isSoleRecipient,
  loadMicroservices,
  loadWebSockets,
} from './message-transports.js';
import { handlerName, handlerNeverRan, policyReplyTo } from './policy-reply.js';

/** It asks for no wait, since another replica can answer at once. */
const SHUTTING_DOWN: PolicyReply = { code: 'SHUTTING_DOWN', message: 'Service Unavailable', mayHaveHappened: false };

interface App {
  /** By the type of Nest's execution context. */
  readonly transports: ReadonlyMap<string, ExceptionFor>;
  readonly shutdown: Shutdown;
}

export async function mapErrorsOf(handlers: MessageHandler[], shutdown: Shutdown): Promise<void> {
  const transports = new Map<string, ExceptionFor>();
  if (handlers.some(({ kind }) => kind === 'request')) transports.set('rpc', await loadMicroservices());
  if (handlers.some(({ kind }) => kind === 'socket')) transports.set('ws', await loadWebSockets());

  const interceptor = new ReplyInterceptor({ transports, shutdown });
  for (const handler of handlers) if (handler.kind !== 'unanswered') interceptHandler(handler, interceptor);
}

/** Turns a policy's uncaught error into its transport's own exception. It is no filter, so the app's filters run. */
class ReplyInterceptor implements NestInterceptor {
  /** Undefined in an instance that Nest made, for another app of this process that has the same handler. */
  // oxlint-disable-next-line typescript/no-useless-default-assignment -- Nest warns of a parameter with no default.
  constructor(private readonly app: App | undefined = undefined) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const exceptionFor = this.app?.transports.get(context.getType());
    if (!exceptionFor) return next.handle();

    // As the servers close, a reply would be lost. But a refusal could lose another broker's request itself.
    if (this.app!.shutdown.isRefusing) {
      if (isSoleRecipient(context)) return throwError(() => exceptionFor(SHUTTING_DOWN, context));
      // Redis gives a request to every replica, and the first reply wins. A refusal would beat the others' answers.
      if (isRedis(context)) return NEVER;
    }
    return next.handle().pipe(catchError((error) => throwError(() => translate(error, context, exceptionFor))));
  }
}

function translate(error: unknown, context: ExecutionContext, exceptionFor: ExceptionFor): unknown {
  const reply = policyReplyTo(error);
  if (!reply) return withoutPassedOnRefusal(error);

  const hadNoEffect = isSoleRecipient(context) && handlerNeverRan(error, handlerName(context));
  const exception = exceptionFor({ ...reply, mayHaveHappened: !hadNoEffect }, context);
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
