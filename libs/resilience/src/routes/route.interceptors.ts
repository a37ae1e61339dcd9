import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import { Observable } from 'rxjs';
import type { Pipeline } from '../core/index.js';
import { guardStream } from '../decorators/guard-stream.js';
import { isEventStream } from '../nest/internals/app-routes.js';
import { isClosed, raw } from './http-errors.js';

/** Nobody will read this answer. As an `HttpException` it stays out of the error log; 499 is nginx's code for it. */
const CLIENT_GONE = new HttpException('The client closed the request.', 499);

/** Retries a GET or HEAD route that `resilience.routes` gives a `retry`, each attempt under its limit. */
export class RetryInterceptor implements NestInterceptor {
  /** @internal */
  constructor(/** @internal */ readonly pipeline: Pipeline) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return guardRequest(this.pipeline, context, next);
  }
}

/** Limits a route that `resilience.routes` gives only a `concurrency-limit`. */
export class ConcurrencyLimitInterceptor implements NestInterceptor {
  /** @internal */
  constructor(/** @internal */ readonly pipeline: Pipeline) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    // An event stream never settles by itself: it ends when its client goes.
    if (isEventStream(context.getHandler())) return guardStream(this.pipeline, () => next.handle());
    return guardRequest(this.pipeline, context, next);
  }
}

/** A client that disconnects ends a wait, but never a running handler, which may be halfway through a write. */
function guardRequest(pipeline: Pipeline, context: ExecutionContext, handler: CallHandler): Observable<unknown> {
  return new Observable((subscriber) => {
    const response = raw(context.switchToHttp().getResponse());
    const stop = new AbortController();
    let isRunning = false;
    let isClientGone = false;

    function onClose(): void {
      isClientGone = true;
      if (!isRunning) stop.abort(CLIENT_GONE);
    }

    function attempt(): Promise<void> {
      isRunning = true;
      return new Promise((complete, reject) => {
        function fail(error: unknown): void {
          isRunning = false;
          if (isClientGone || response.headersSent) stop.abort(error);
          reject(error);
        }
        handler.handle().subscribe({ next: (value) => subscriber.next(value), error: fail, complete });
      });
    }

    if (isClosed(response)) onClose();
    else response.on('close', onClose);

    pipeline.execute(attempt, { signal: stop.signal }).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return () => response.off('close', onClose);
  });
}
