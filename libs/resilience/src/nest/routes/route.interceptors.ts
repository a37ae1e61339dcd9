import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import { from, ignoreElements, Observable } from 'rxjs';
import type { Pipeline } from '../../core/index.js';
import { guardStream } from '../decorators/guard-stream.js';
import { isEventStream } from './app-routes.js';
import { rawResponse } from './http-errors.js';
import type { ProtectedRoutes } from './protected-routes.js';

/** Retries the GET and HEAD routes that `resilience.routes` gives a `retry`, each attempt under its limit. */
export class RetryInterceptor implements NestInterceptor {
  /** @internal */
  constructor(private readonly routes: ProtectedRoutes) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const pipeline = this.routes.find(context, 'retry');
    return pipeline ? guardHandler(pipeline, context, next) : next.handle();
  }
}

/** Limits the routes that `resilience.routes` gives only a `concurrency-limit`. */
export class ConcurrencyLimitInterceptor implements NestInterceptor {
  /** @internal */
  constructor(private readonly routes: ProtectedRoutes) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const pipeline = this.routes.find(context, 'concurrencyLimit');
    if (!pipeline) return next.handle();
    // An event stream never settles by itself: it ends when its client goes.
    if (isEventStream(context.getHandler())) return guardStream(pipeline, () => next.handle());
    return guardHandler(pipeline, context, next);
  }
}

/** A client that disconnects ends a wait, but never a running handler, which may be halfway through a write. */
function guardHandler(pipeline: Pipeline, context: ExecutionContext, next: CallHandler): Observable<unknown> {
  return new Observable((subscriber) => {
    const response = rawResponse(context);
    const stop = new AbortController();
    let isRunning = false;
    let isClientGone = false;

    const onClose = (): void => {
      isClientGone = true;
      if (!isRunning) stop.abort(CLIENT_GONE);
    };

    const runHandler = (): Promise<void> =>
      new Promise((resolve, reject) => {
        isRunning = true;
        next.handle().subscribe({
          next: (value) => subscriber.next(value),
          complete: resolve,
          error(error: unknown) {
            isRunning = false;
            if (isClientGone || response.headersSent) stop.abort(error);
            reject(error);
          },
        });
      });

    if (response.destroyed) onClose();
    else response.once('close', onClose);
    const call = pipeline.execute(runHandler, { signal: stop.signal }).finally(() => response.off('close', onClose));
    return from(call).pipe(ignoreElements()).subscribe(subscriber);
  });
}

/** Nobody will read this answer. As an `HttpException` it stays out of the error log; 499 is nginx's code for it. */
const CLIENT_GONE = new HttpException('The client closed the request.', 499);
