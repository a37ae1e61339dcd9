import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { type AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import { Observable } from 'rxjs';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { OpenRoutes } from '../management/open-routes.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import type { AppRoute } from '../nest/internals/app-routes.js';
import { addForemostFilter, addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { PolicyErrorFilter, toHttpError } from './http-errors.js';
import { ProtectedRoutes } from './protected-routes.js';
import { RunningRequests } from './running-requests.js';

export function routesFeature(): Feature {
  const providers = [
    provideClass(ProtectedRoutes, RESILIENCE_CONFIG, PipelineCatalog),
    provideClass(RunningRequests, Shutdown, OpenRoutes),
    provideClass(HttpRoutes, RESILIENCE_CONFIG, ApplicationConfig, ProtectedRoutes, RunningRequests),
  ];
  return { providers };
}

/** The one interceptor of every route: it applies the route's policies, maps their errors, and tells the shutdown. */
export class HttpRoutes implements NestInterceptor {
  constructor(
    private readonly config: LoadedConfig,
    private readonly app: ApplicationConfig,
    private readonly protectedRoutes: ProtectedRoutes,
    private readonly running: RunningRequests,
  ) {}

  /** Must come before Nest mounts the routes. */
  attach(adapter: AbstractHttpAdapter, routes: AppRoute[]): void {
    const { mapErrors, propagation } = this.config.settings;
    this.protectedRoutes.attach(routes);
    this.running.mount(adapter, propagation.enabled);
    addOutermostInterceptor(this.app, this);
    if (mapErrors) addForemostFilter(this.app, new PolicyErrorFilter(adapter, this.app));
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    this.running.refuseIfTooLate(context.getArgByIndex(1));
    const { mapErrors } = this.config.settings;
    const result = this.protectedRoutes.interceptorFor(context)?.intercept(context, next) ?? next.handle();

    return new Observable((subscriber) => {
      this.running.handlers++;
      subscriber.add(() => this.running.handlers--);
      return result.subscribe({
        next: (value) => subscriber.next(value),
        error: (error: unknown) => subscriber.error(mapErrors ? toHttpError(error, context) : error),
        complete: () => subscriber.complete(),
      });
    });
  }
}
