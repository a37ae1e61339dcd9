import type { ServerResponse } from 'node:http';
import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import { catchError, type Observable, throwError } from 'rxjs';
import * as errors from '../../core/errors.js';

/** Nobody knows when a slot will free. */
const RETRY_AFTER_FULL_LIMIT = 1000;

/** Answers this library's uncaught errors with 503 or 504. It is no filter, so the app's own filters still run. */
export class ErrorMappingInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(catchError((error: unknown) => throwError(() => toHttpError(error, context))));
  }
}

// The messages leave out the policy's name, which is no business of the client's.
function toHttpError(cause: unknown, context: ExecutionContext): unknown {
  if (cause instanceof errors.TimeLimitExceededError) return new HttpException('Gateway Timeout', 504, { cause });
  const tellsWhen = cause instanceof errors.CircuitOpenError || cause instanceof errors.RateLimitExceededError;
  if (!tellsWhen && !(cause instanceof errors.ConcurrencyLimitExceededError)) return cause;
  const seconds = Math.ceil((tellsWhen ? cause.retryAfterMs : RETRY_AFTER_FULL_LIMIT) / 1000);
  const response = rawResponse(context);
  if (!response.headersSent) response.setHeader('Retry-After', Math.max(seconds, 1));
  return new HttpException('Service Unavailable', 503, { cause });
}

/** Node's own response: Express extends it, and Fastify holds it. */
export function rawResponse(context: ExecutionContext): ServerResponse {
  const response = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  return response.raw ?? response;
}
