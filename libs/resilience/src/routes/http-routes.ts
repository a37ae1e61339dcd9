import {
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
  ServiceUnavailableException,
} from '@nestjs/common';
import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import { Observable } from 'rxjs';
import type { LoadedConfig } from '../config/load-config.js';
import type { AppRoute } from '../nest/internals/app-routes.js';
import { addForemostFilter, addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import { PolicyErrorFilter, toHttpError } from './http-errors.js';
import type { ProtectedRoutes } from './protected-routes.js';
import type { RunningRequests } from './running-requests.js';

/** The one interceptor of every route: it applies the route's policies, maps their errors, and tells the shutdown. */
export class HttpRoutes implements NestInterceptor {
  private readonly mapErrors: boolean;
  private adapter: AbstractHttpAdapter | undefined;

  constructor(
    private readonly config: LoadedConfig,
    private readonly app: ApplicationConfig,
    private readonly protectedRoutes: ProtectedRoutes,
    private readonly running: RunningRequests,
  ) {
    this.mapErrors = config.settings.mapErrors;
  }

  /** Must come before Nest mounts the routes. */
  attach(adapter: AbstractHttpAdapter, routes: AppRoute[]): void {
    this.adapter = adapter;
    this.protectedRoutes.attach(routes);
    this.running.mount(adapter, this.config.settings.propagation.enabled);
    addOutermostInterceptor(this.app, this);
    if (this.mapErrors) addForemostFilter(this.app, new PolicyErrorFilter(adapter, this.app));
  }

  /** By now load shedding has taken over the server's other listeners. */
  onApplicationBootstrap(): void {
    this.running.admitOnArrival(this.adapter?.getHttpServer());
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    if (this.running.isTooLate(context.getArgByIndex(1))) throw new ServiceUnavailableException();
    const result = this.protectedRoutes.interceptorFor(context)?.intercept(context, next) ?? next.handle();

    return new Observable((subscriber) => {
      this.running.handlers++;
      subscriber.add(() => this.running.handlers--);
      return result.subscribe({
        next: (value) => subscriber.next(value),
        error: (error: unknown) => subscriber.error(this.mapErrors ? toHttpError(error, context) : error),
        complete: () => subscriber.complete(),
      });
    });
  }
}
