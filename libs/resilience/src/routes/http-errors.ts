import type { ServerResponse } from 'node:http';
import {
  type ArgumentsHost,
  type CallHandler,
  type ExecutionContext,
  HttpException,
  type NestInterceptor,
} from '@nestjs/common';
import { catchError, type Observable, throwError } from 'rxjs';
import { policyReplyTo } from '../transports/policy-reply.js';

/** A 503 or 504 for one of this library's errors. Any other error stays as it is. */
export function toHttpError(cause: unknown, host: ArgumentsHost): unknown {
  const reply = policyReplyTo(cause);
  if (!reply) return cause;
  if (reply.code === 'TIME_LIMIT_EXCEEDED') return new HttpException('Gateway Timeout', 504, { cause });

  const response = rawResponse(host);
  const seconds = Math.max(Math.ceil((reply.retryAfterMs ?? 0) / 1000), 1);
  if (!response.headersSent) response.setHeader('Retry-After', seconds);
  return new HttpException('Service Unavailable', 503, { cause });
}

/** An event stream's error reaches no filter: Nest sends its message to the client, and ours name a policy. */
export class EventStreamErrorInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle().pipe(catchError((error: unknown) => throwError(() => toHttpError(error, context))));
  }
}

/** Node's own response: Express extends it, and Fastify holds it. */
export function rawResponse(host: ArgumentsHost): ServerResponse {
  const response = host.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  return response.raw ?? response;
}
