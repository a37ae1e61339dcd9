import type { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { Metrics } from '../metrics/metrics.js';
import { addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import { findMessageHandlers, interceptHandler } from '../nest/internals/message-handlers.js';
import type { ProtectedRoutes } from '../routes/protected-routes.js';
import { DropCounts } from './handle-for-caller.js';
import { HttpCallers } from './http-callers.js';

/** Gives each HTTP request and gRPC call of an app a `Caller`. */
export class Propagation {
  private readonly counts: DropCounts;
  private readonly http: HttpCallers;

  constructor(
    _config: LoadedConfig,
    private readonly app: ApplicationConfig,
    private readonly adapterHost: HttpAdapterHost,
    private readonly modules: ModulesContainer,
    routes: ProtectedRoutes,
    metrics: Metrics,
  ) {
    this.counts = new DropCounts(metrics);
    this.http = new HttpCallers(routes, this.counts);
  }

  /** Must run while the providers are made: `connectMicroservice` binds the handlers before any lifecycle hook. */
  async attachToGrpc(): Promise<void> {
    const handlers = findMessageHandlers(this.modules).filter(({ kind }) => kind === 'request');
    if (handlers.length === 0) return;

    const { GrpcCallers } = await import('./grpc-callers.js');
    const interceptor = new GrpcCallers({ config: this.app, counts: this.counts });
    for (const handler of handlers) interceptHandler(handler, interceptor);
  }

  /** Must come after the library's other interceptors are added, and before Nest mounts the routes. */
  attachToHttp(): void {
    addOutermostInterceptor(this.app, this.http);
  }

  /** By now load shedding has taken over the server's other listeners. */
  onApplicationBootstrap(): void {
    this.http.timeArrivalsAt(this.adapterHost.httpAdapter?.getHttpServer());
  }
}
