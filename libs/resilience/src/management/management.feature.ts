import { ManagementServer } from './management-server.js';
import { OpenRoutes } from './open-routes.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { type Feature, provideClass } from '../nest/feature.js';
import { ManagementPortModule } from './management-port.module.js';

export function managementFeature(): Feature {
  return {
    imports: [ManagementPortModule],
    providers: [
      provideClass(OpenRoutes, RESILIENCE_CONFIG),
      provideClass(ManagementServer, RESILIENCE_CONFIG, OpenRoutes),
    ],
    exports: [ManagementServer],
  };
}
