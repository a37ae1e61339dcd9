import { ManagementServer } from '../nest/management-server.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { type Feature, provideClass } from './feature.js';
import { ManagementPortModule } from './management-port.module.js';

export function openRoutesFeature(): Feature {
  return {
    imports: [ManagementPortModule],
    providers: [
      provideClass(OpenRoutes, RESILIENCE_CONFIG),
      provideClass(ManagementServer, RESILIENCE_CONFIG, OpenRoutes),
    ],
    exports: [ManagementServer],
  };
}
