import { ApplicationConfig } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { HttpRoutes } from './http-routes.js';
import { ProtectedRoutes } from './protected-routes.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import type { Feature } from '../nest/feature.js';

/** The policies of `resilience.routes`, and the HTTP answers to the library's errors. */
export function routesFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, PipelineCatalog, ApplicationConfig];
  return { providers: [{ provide: HttpRoutes, inject, useFactory: createHttpRoutes }] };
}

function createHttpRoutes({ settings }: LoadedConfig, catalog: PipelineCatalog, app: ApplicationConfig): HttpRoutes {
  return new HttpRoutes(new ProtectedRoutes(settings.routes, catalog), app, settings.mapErrors);
}
