import { ApplicationConfig } from '@nestjs/core';
import { Shutdown } from '../lifecycle/shutdown.js';
import { OpenRoutes } from '../management/open-routes.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { PipelineCatalog } from '../registry/pipeline-catalog.js';
import { HttpRoutes } from './http-routes.js';
import { ProtectedRoutes } from './protected-routes.js';
import { RunningRequests } from './running-requests.js';

/** The policies of `resilience.routes`, the HTTP answers to the library's errors, and requests at shutdown. */
export function routesFeature(): Feature {
  return {
    providers: [
      provideClass(ProtectedRoutes, RESILIENCE_CONFIG, PipelineCatalog),
      provideClass(RunningRequests, Shutdown, OpenRoutes),
      provideClass(HttpRoutes, RESILIENCE_CONFIG, ApplicationConfig, ProtectedRoutes, RunningRequests),
    ],
  };
}
