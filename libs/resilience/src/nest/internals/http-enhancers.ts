// `APP_INTERCEPTOR` and `APP_FILTER` would also wrap the app's message handlers, and an intercepted event handler never
// runs on a transport that does not subscribe to its result. So ours go into the lists that `app.useGlobalInterceptors`
// and `app.useGlobalFilters` fill, once the message handlers are bound and before the routes are.
import { Catch, type ExceptionFilter, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import { EXCEPTION_FILTERS_METADATA, FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import type { ApplicationConfig } from '@nestjs/core';
import { assertNest } from './assert-nest.js';

/** It goes outside the app's own interceptors. */
export function addOutermostInterceptor(app: ApplicationConfig, interceptor: NestInterceptor): void {
  app.getGlobalInterceptors().unshift(interceptor);
  assertNest(app.getGlobalInterceptors()[0] === interceptor, 'ApplicationConfig holds the global interceptors');
}

/** It is asked before the app's own global filters. */
export function addForemostFilter(app: ApplicationConfig, filter: ExceptionFilter): void {
  app.useGlobalFilters(filter);
  assertNest(app.getGlobalFilters().at(-1) === filter, 'ApplicationConfig holds the global filters');

  @Catch(RangeError)
  class Probe {}
  assertNest(typesCaughtBy(new Probe())[0] === RangeError, "@Catch keeps a filter's types in its metadata");
}

/** The global filter that Nest would give the exception to, were `ours` not there. */
export function otherFilterFor(
  app: ApplicationConfig,
  ours: ExceptionFilter | undefined,
  exception: unknown,
): ExceptionFilter | undefined {
  return app.getGlobalFilters().findLast((filter) => {
    const types = typesCaughtBy(filter);
    return filter !== ours && (types.length === 0 || types.some((type) => exception instanceof type));
  });
}

/** Whether the handler or its class has a filter, or a global one catches this exception. */
export function mayBeFiltered(app: ApplicationConfig, context: ExecutionContext, exception: unknown): boolean {
  const holders = [context.getHandler(), context.getClass()];
  const hasOwnFilter = holders.some((holder) => Reflect.hasMetadata(EXCEPTION_FILTERS_METADATA, holder));
  return hasOwnFilter || otherFilterFor(app, undefined, exception) !== undefined;
}

function typesCaughtBy(filter: object): Function[] {
  return Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, filter.constructor) ?? [];
}
