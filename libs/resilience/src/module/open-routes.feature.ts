import { ManagementServer } from '../nest/management-server.js';
import { OpenRoutes } from '../nest/open-routes.js';
import { RESILIENCE_CONFIG } from '../nest/tokens.js';
import { type Feature, made } from './feature.js';
import { ManagementPortModule } from './management-port.module.js';

export function openRoutesFeature(): Feature {
  return {
    imports: [ManagementPortModule],
    providers: [made(OpenRoutes, RESILIENCE_CONFIG), made(ManagementServer, RESILIENCE_CONFIG, OpenRoutes)],
    exports: [ManagementServer],
  };
}
