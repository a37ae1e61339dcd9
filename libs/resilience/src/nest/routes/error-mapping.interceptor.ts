import type { ServerResponse } from 'node:http';
import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import { catchError, type Observable, throwError } from 'rxjs';
import { policyReplyTo } from '../transports/policy-reply.js';

/** Answers this library's uncaught errors with 503 or 504. It is no filter, so the app's own filters still run. */
export class ErrorMappingInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(catchError((error: unknown) => throwError(() => toHttpError(error, context))));
  }
}

function toHttpError(cause: unknown, context: ExecutionContext): unknown {
  const reply = policyReplyTo(cause);
  if (!reply) return cause;
  if (reply.code === 'TIME_LIMIT_EXCEEDED') return new HttpException('Gateway Timeout', 504, { cause });

  const response = rawResponse(context);
  const seconds = Math.max(Math.ceil((reply.retryAfterMs ?? 0) / 1000), 1);
  if (!response.headersSent) response.setHeader('Retry-After', seconds);
  return new HttpException('Service Unavailable', 503, { cause });
}

/** Node's own response: Express extends it, and Fastify holds it. */
export function rawResponse(context: ExecutionContext): ServerResponse {
  const response = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  return response.raw ?? response;
}
