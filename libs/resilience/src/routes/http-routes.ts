import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import { type AppRoute, isEventStream } from '../nest/internals/app-routes.js';
import { EventStreamErrorInterceptor, toHttpError } from './http-errors.js';
import { interceptRoutes, type RouteInterceptor, translateErrors } from './nest-hooks.js';
import type { ProtectedRoutes } from './protected-routes.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from './route.interceptors.js';

/** Gives an app's routes their policies and their 503s and 504s. A request to a route with no policy meets none of it. */
export class HttpRoutes {
  constructor(
    private readonly protectedRoutes: ProtectedRoutes,
    private readonly appConfig: ApplicationConfig,
    private readonly mapErrors: boolean,
  ) {}

  /** Must come before Nest mounts the routes. */
  attach(adapter: AbstractHttpAdapter, routes: AppRoute[]): void {
    this.protectedRoutes.attach(routes);
    interceptRoutes(this.appConfig, (controller, handler) => [...this.interceptorsFor(controller, handler)]);
    if (this.mapErrors) translateErrors(adapter, toHttpError);
  }

  private *interceptorsFor(controller: object, handler: object): Iterable<RouteInterceptor> {
    const routes = this.protectedRoutes;
    if (this.mapErrors && isEventStream(handler)) yield new EventStreamErrorInterceptor();
    if (routes.gives('retry', controller, handler)) yield new RetryInterceptor(routes);
    if (routes.gives('concurrencyLimit', controller, handler)) yield new ConcurrencyLimitInterceptor(routes);
  }
}
