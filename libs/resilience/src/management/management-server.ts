import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Logger } from '@nestjs/common';
import { type OpenResponse, type OpenRoutes, PLAIN_TEXT } from './open-routes.js';
import { checkForClashes } from './route-clashes.js';

const NOT_FOUND: OpenResponse = { status: 404, contentType: PLAIN_TEXT, body: 'Not Found' };

/** Serves the probes and the metrics on `management.port`. */
export class ManagementServer {
  private readonly logger = new Logger('Resilience');
  private server: Server | undefined;

  constructor(
    private readonly routes: OpenRoutes,
    private readonly port: number,
    private readonly host: string | undefined,
  ) {}

  async open(): Promise<void> {
    const { endpoints } = this.routes;
    if (endpoints.length === 0 || this.server) return;
    checkForClashes(endpoints, []);

    const server = createServer((request, response) => void this.answer(request, response));
    // The port must not keep a script alive that has done its work, nor an app whose start has failed.
    server.unref();
    server.on('connection', (socket) => socket.unref());
    await listen(server, this.port, this.host);
    server.on('error', (error) => this.logger.error(`The management port failed: ${error.message}`));
    this.server = server;

    const paths = endpoints.map(({ path }) => path).join(', ');
    this.logger.log(`Serving ${paths} on port ${(server.address() as AddressInfo).port}`);
  }

  async close(): Promise<void> {
    const { server } = this;
    if (!server) return;
    this.server = undefined;
    const closed = once(server, 'close');
    server.close();
    server.closeAllConnections();
    await closed;
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const endpoint = this.routes.endpointFor(request);
    const { status, contentType, body } = endpoint ? await endpoint.respond() : NOT_FOUND;
    response.writeHead(status, { 'Content-Type': contentType, 'Cache-Control': 'no-store' });
    response.end(body);
  }
}

async function listen(server: Server, port: number, host: string | undefined): Promise<void> {
  try {
    server.listen(port, host);
    await once(server, 'listening');
  } catch (cause) {
    const remedy = 'Move it with resilience.management.port or resilience.management.host.';
    throw new Error(`The management port did not open (${(cause as Error).message}). ${remedy}`, { cause });
  }
}
