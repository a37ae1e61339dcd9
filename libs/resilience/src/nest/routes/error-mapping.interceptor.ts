import type { ServerResponse } from 'node:http';
import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import { catchError, type Observable, throwError } from 'rxjs';
import { propertyOf } from '../../core/failure/causes.js';
import { recognize } from '../../core/failure/shapes.js';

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
  // By shape, since a company's own library may bring along another copy of this package.
  if (typeof propertyOf(cause, 'policy') !== 'string') return cause;
  if (propertyOf(cause, 'name') === 'TimeLimitExceededError')
    return new HttpException('Gateway Timeout', 504, { cause });
  if (recognize(cause)?.kind !== 'refusal') return cause;
  const seconds = Math.ceil(Number(propertyOf(cause, 'retryAfterMs') ?? RETRY_AFTER_FULL_LIMIT) / 1000);
  const response = rawResponse(context);
  if (!response.headersSent) response.setHeader('Retry-After', Math.max(seconds, 1));
  return new HttpException('Service Unavailable', 503, { cause });
}

/** Node's own response: Express extends it, and Fastify holds it. */
export function rawResponse(context: ExecutionContext): ServerResponse {
  const response = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  return response.raw ?? response;
}
