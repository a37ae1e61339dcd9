import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Logger } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import { Shutdown } from '../lifecycle/shutdown.js';
import { Startup } from '../lifecycle/startup.js';
import { type Feature, provideClass, RESILIENCE_CONFIG } from '../nest/feature.js';
import { checkForClashes, type OpenResponse, OpenRoutes, PLAIN_TEXT } from './open-routes.js';

const NOT_FOUND: OpenResponse = { status: 404, contentType: PLAIN_TEXT, body: 'Not Found' };
const MOVE_THE_PORT = 'Move it with resilience.management.port or resilience.management.host.';

/** The library's own routes, on the app's port or on `management.port`. */
export function managementFeature(): Feature {
  const inject = [RESILIENCE_CONFIG, OpenRoutes, Startup, Shutdown];
  const port = { provide: Symbol('ManagementPort'), inject, useFactory: servePort };
  return { providers: [provideClass(OpenRoutes, RESILIENCE_CONFIG), port] };
}

/** The probes and the metrics answer there for as long as any hook of the app's runs. */
function servePort({ settings }: LoadedConfig, routes: OpenRoutes, startup: Startup, shutdown: Shutdown): void {
  const { port, host } = settings.management;
  if (port === false) return;

  const logger = new Logger('Resilience');
  const server = createServer((request, response) => void answer(routes, request, response));
  // The port must not keep a script alive that has done its work, nor an app whose start has failed.
  server.unref();
  server.on('connection', (socket) => socket.unref());

  startup.firstSteps.push(async () => {
    if (routes.endpoints.length === 0 || server.listening) return;
    checkForClashes(routes.endpoints, []);
    await once(server.listen(port, host), 'listening').catch((cause: Error) => {
      throw new Error(`The management port did not open (${cause.message}). ${MOVE_THE_PORT}`, { cause });
    });
    server.on('error', (error) => logger.error(`The management port failed: ${error.message}`));
    const paths = routes.endpoints.map(({ path }) => path).join(', ');
    logger.log(`Serving ${paths} on port ${(server.address() as AddressInfo).port}`);
  });

  shutdown.lastSteps.push(async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
  });
}

async function answer(routes: OpenRoutes, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { status, contentType, body } = (await routes.endpointFor(request)?.respond()) ?? NOT_FOUND;
  response.writeHead(status, { 'Content-Type': contentType, 'Cache-Control': 'no-store' });
  response.end(body);
}
