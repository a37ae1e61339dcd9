import { ApplicationConfig } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import { ErrorMappingInterceptor } from '../nest/routes/error-mapping.interceptor.js';
import { ProtectedRoutes } from '../nest/routes/protected-routes.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from '../nest/routes/route.interceptors.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import type { Feature } from './feature.js';

/** The policies of `resilience.routes`, and the HTTP answers to the library's errors. */
export function protectedRoutesFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, PipelineCatalog, ApplicationConfig];
  return { providers: [{ provide: ProtectedRoutes, inject, useFactory: protectRoutes }] };
}

// `APP_INTERCEPTOR` would put all three on every request of every app, whatever its config says.
function protectRoutes({ settings }: LoadedConfig, catalog: PipelineCatalog, app: ApplicationConfig): ProtectedRoutes {
  const routes = new ProtectedRoutes(settings.routes, catalog);
  if (settings.mapErrors) app.addGlobalInterceptor(new ErrorMappingInterceptor());
  if (routes.uses('retry')) app.addGlobalInterceptor(new RetryInterceptor(routes));
  if (routes.uses('concurrencyLimit')) app.addGlobalInterceptor(new ConcurrencyLimitInterceptor(routes));
  return routes;
}
