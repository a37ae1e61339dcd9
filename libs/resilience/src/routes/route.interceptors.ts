import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { EMPTY, from, ignoreElements, isObservable, lastValueFrom, Observable } from 'rxjs';
import type { Pipeline } from '../core/index.js';
import { guardStream } from '../decorators/guard-stream.js';
import { isEventStream } from '../nest/internals/app-routes.js';
import { guardRequest } from './guard-request.js';
import type { Handle } from './nest-hooks.js';
import type { ProtectedRoutes } from './protected-routes.js';

/** Retries the GET and HEAD routes that `resilience.routes` gives a `retry`, each attempt under its limit. */
export class RetryInterceptor implements NestInterceptor {
  /** @internal */
  constructor(private readonly routes: ProtectedRoutes) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const pipeline = this.routes.find(context, 'retry');
    return pipeline ? guardHandler(pipeline, context, next) : next.handle();
  }

  /** @internal */
  interceptAlone(context: ExecutionContext, handle: Handle): Promise<unknown> | undefined {
    const pipeline = this.routes.find(context, 'retry');
    return pipeline && guardRequest(pipeline, context, () => lastResultOf(handle));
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

  /** @internal */
  interceptAlone(context: ExecutionContext, handle: Handle): Promise<unknown> | undefined {
    if (isEventStream(context.getHandler())) return undefined;
    const pipeline = this.routes.find(context, 'concurrencyLimit');
    return pipeline && guardRequest(pipeline, context, () => lastResultOf(handle));
  }
}

function guardHandler(pipeline: Pipeline, context: ExecutionContext, next: CallHandler): Observable<unknown> {
  return new Observable((subscriber) => {
    const handle = (): Promise<void> =>
      new Promise((complete, error) =>
        next.handle().subscribe({ next: (value) => subscriber.next(value), complete, error }),
      );
    return from(guardRequest(pipeline, context, handle))
      .pipe(ignoreElements())
      .subscribe(subscriber);
  });
}

/** An Observable's work is part of the attempt. Nest answers with its last value, or fails if it has none. */
async function lastResultOf(handle: Handle): Promise<unknown> {
  const result = await handle();
  return isObservable(result) ? lastValueFrom(result, { defaultValue: EMPTY }) : result;
}
