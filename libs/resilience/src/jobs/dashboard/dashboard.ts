import type { IncomingMessage, ServerResponse } from 'node:http';
import { Logger } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import { OpenRoutes } from '../../management/open-routes.js';
import { RESILIENCE_OPTIONS } from '../../nest/tokens.js';
import { JobStoreUnavailableError } from '../base.scheduler.js';
import { describeError } from '../storable.js';
import { Board } from './board.js';
import { dashboardGuard, type Refusal } from './dashboard.guard.js';
import type { DashboardSource } from './source.js';

/** No other site may frame the page to steal a click, and it loads nothing from elsewhere, not even its fonts. */
const CONTENT_POLICY =
  "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'";

/** Mounts bull-board behind the guard, as a handler that Express and Fastify both take. */
export function mountDashboard(app: ModuleRef, source: DashboardSource): void {
  const { settings } = source;
  const guard = dashboardGuard(settings.dashboard, app.get(RESILIENCE_OPTIONS).authorize);
  const board = new Board(source);

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    response.setHeader('Content-Security-Policy', CONTENT_POLICY);
    response.setHeader('Cache-Control', 'no-store');
    const refusal = await guard(request);
    if (refusal) return refuse(response, refusal);
    await board.serve(request, response);
  }

  app.get(OpenRoutes).use('jobs.dashboard.path', settings.dashboard.path, (request, response) => {
    serve(request, response).catch((error: unknown) => refuse(response, refusalFor(error)));
  });
}

function refusalFor(error: unknown): Refusal {
  if (error instanceof JobStoreUnavailableError) return { status: 503, message: error.message };
  new Logger('Jobs').warn(`The dashboard refused a request because authorize threw: ${describeError(error)}`);
  return { status: 403, message: 'Not authorized.' };
}

function refuse(response: ServerResponse, { status, message }: Refusal): void {
  if (status === 401) response.setHeader('WWW-Authenticate', 'Basic realm="Jobs", charset="UTF-8"');
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' });
  response.end(message);
}
