import {
  type CallHandler,
  type ExecutionContext,
  GatewayTimeoutException,
  type NestInterceptor,
  ServiceUnavailableException,
} from '@nestjs/common';
import { catchError, type Observable } from 'rxjs';
import {
  CircuitOpenError,
  ConcurrencyLimitExceededError,
  RateLimitExceededError,
  TimeLimitExceededError,
} from '../../core/index.js';
import { rawResponse } from './raw-response.js';

/** Nobody knows when a slot will free. */
const RETRY_AFTER_FULL_LIMIT = 1000;

/** Answers this library's uncaught errors with 503 or 504. It is no filter, so the app's own filters still run. */
export class ErrorMappingInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return next.handle().pipe(
      catchError((error: unknown) => {
        throw toHttpError(error, context);
      }),
    );
  }
}

// The messages leave out the policy's name, which is no business of the client's.
function toHttpError(cause: unknown, context: ExecutionContext): unknown {
  if (cause instanceof TimeLimitExceededError) {
    return new GatewayTimeoutException('A dependency took too long.', {
      cause,
      description: 'Gateway Timeout',
    });
  }
  const retryAfterMs = retryAfterRefusal(cause);
  if (retryAfterMs === undefined) return cause;
  const response = rawResponse(context);
  if (!response.headersSent) response.setHeader('Retry-After', Math.max(Math.ceil(retryAfterMs / 1000), 1));
  return new ServiceUnavailableException('Try again later.', { cause, description: 'Service Unavailable' });
}

function retryAfterRefusal(error: unknown): number | undefined {
  if (error instanceof CircuitOpenError || error instanceof RateLimitExceededError) return error.retryAfterMs;
  return error instanceof ConcurrencyLimitExceededError ? RETRY_AFTER_FULL_LIMIT : undefined;
}
