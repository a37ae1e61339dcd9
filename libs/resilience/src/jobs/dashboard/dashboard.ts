import type { IncomingMessage, ServerResponse } from 'node:http';
import { extname } from 'node:path';
import type { ModuleRef } from '@nestjs/core';
import { describeError } from '../../core/failure/describe-error.js';
import { OpenRoutes } from '../../management/open-routes.js';
import { RESILIENCE_OPTIONS } from '../../nest/feature.js';
import { JobActionRefusedError, JobStoreUnavailableError } from '../api/job-scheduler.js';
import type { AppScheduler } from '../app.scheduler.js';
import { logger } from '../logger.js';
import { DashboardApi, Refusal } from './dashboard-api.js';
import { dashboardGuard } from './dashboard.guard.js';
import { readPageFiles } from './page-files.cjs';

const LARGEST_BODY = 100 * 1024;

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'self'; " +
    "form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  // A search is in the URL, and may be a customer's name.
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
};

const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

/** Express and Fastify take the dashboard's own path off `url`. The app's body parser may have run. */
type Request = IncomingMessage & { originalUrl?: string; body?: unknown };

/** Serves the page and its API behind the guard, as a handler that Express and Fastify both take. */
export function mountDashboard(app: ModuleRef, jobs: AppScheduler): void {
  const { dashboard } = jobs.settings;
  const guard = dashboardGuard(dashboard, app.get(RESILIENCE_OPTIONS).authorize);
  const { routes } = new DashboardApi(jobs);
  const files = readPageFiles();

  async function serve(request: Request, response: ServerResponse): Promise<void> {
    const by = await guard(request);
    const [path = '', ...search] = request.url!.replace(/^\//, '').split('?');
    const fileName = path || 'index.html';
    const file = request.method === 'GET' || request.method === 'HEAD' ? files.get(fileName) : undefined;
    if (file) return send(response, 200, CONTENT_TYPES[extname(fileName)]!, path ? file : withBase(file, request));

    const [root, resource, segment, ...action] = path.split('/');
    const pattern = segment === undefined ? resource : [resource, '*', ...action].join('/');
    const route = root === 'api' && routes.get(`${request.method} ${pattern}`);
    if (!route) throw new Refusal(404, 'The dashboard has no such route.');

    const query = new URLSearchParams(search.join('?'));
    const body = request.method === 'POST' ? await readBody(request) : {};
    const name = query.get('id') ?? decodeURIComponent(segment ?? '');
    sendJson(response, 200, await route({ name, query, body, by }));
  }

  app.get(OpenRoutes).use('jobs.dashboard.path', dashboard.path, (request, response) => {
    serve(request, response).catch((error: unknown) => {
      const { status, message } = refusalFor(error);
      if (status === 401) response.setHeader('WWW-Authenticate', 'Basic realm="Jobs", charset="UTF-8"');
      sendJson(response, status, { message });
    });
  });
}

/** The page's links are relative, so it works with or without a last slash, and behind a proxy's prefix. */
function withBase(html: string, { originalUrl = '' }: Request): string {
  const folder = /[^/]*$/.exec(originalUrl.split('?')[0]!)![0];
  return folder ? html.replace('<base href="./"', () => `<base href="./${folder.replaceAll(/["<>]/g, '')}/"`) : html;
}

async function readBody(request: Request): Promise<Record<string, unknown>> {
  const received = request.readableEnded ? request.body : await readText(request);
  const isText = typeof received === 'string' || Buffer.isBuffer(received);
  const body: unknown = isText ? JSON.parse(String(received) || '{}') : (received ?? {});
  if (typeof body !== 'object' || !body || Array.isArray(body)) throw new Refusal(400, 'The body must be an object.');
  return body as Record<string, unknown>;
}

async function readText(request: IncomingMessage): Promise<string> {
  let text = '';
  // Destroying the request would keep the refusal from its sender.
  for await (const chunk of request.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    text += chunk;
    if (text.length > LARGEST_BODY) throw new Refusal(413, 'The body is larger than 100 kB.');
  }
  return text;
}

function refusalFor(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof JobStoreUnavailableError) return new Refusal(503, error.message);
  if (error instanceof JobActionRefusedError) return new Refusal(409, error.message);

  // An option that the scheduler refuses, a body that is not JSON, or a path that is badly escaped.
  const { name, message } = error as Error;
  if (['TypeError', 'SyntaxError', 'URIError'].includes(name)) return new Refusal(400, message);
  logger.error(`The dashboard could not answer a request: ${describeError(error)}`);
  return new Refusal(500, "Something went wrong. See the service's log.");
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  send(response, status, 'application/json', JSON.stringify(body));
}

function send(response: ServerResponse, status: number, type: string, text: string): void {
  response.writeHead(status, { ...HEADERS, 'Content-Type': `${type}; charset=utf-8` }).end(text);
}
