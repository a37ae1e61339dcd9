import type { IncomingMessage, ServerResponse } from 'node:http';
import { Logger } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { checkForClashes } from './route-clashes.js';
import { type AppRoute, tidyPath } from '../nest/internals/app-routes.js';

export type OpenResponse = { status: number; contentType: string; body: string };
type Respond = () => Promise<OpenResponse>;
type Middleware = (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;

/** One path that answers GET. */
export interface Endpoint {
  readonly setting: string;
  readonly path: string;
  /** It never rejects. */
  readonly respond: Respond;
}

/** A middleware that takes every request under its path. */
interface Subtree {
  readonly setting: string;
  readonly path: string;
  readonly middleware: Middleware;
}

export const PLAIN_TEXT = 'text/plain; charset=utf-8';

/** The library's own routes, which stand outside the app's prefix, versioning and guards. */
export class OpenRoutes {
  readonly endpoints: Endpoint[] = [];
  private readonly subtrees: Subtree[] = [];

  constructor(private readonly config: LoadedConfig) {}

  /** `setting` is the key under `resilience` that moves the route, such as `metrics.path`. */
  get(setting: string, path: string, respond: Respond): void {
    const tidy = tidyPath(path);
    this.endpoints.push({ setting, path: tidy, respond: () => respondOr500(tidy, respond) });
  }

  use(setting: string, path: string, middleware: Middleware): void {
    this.subtrees.push({ setting, path: tidyPath(path), middleware });
  }

  endpointFor({ method, url = '' }: Pick<IncomingMessage, 'method' | 'url'>): Endpoint | undefined {
    if (method !== 'GET' && method !== 'HEAD') return undefined;
    const [path = ''] = url.split('?');
    return this.endpoints.find((endpoint) => endpoint.path === tidyPath(path));
  }

  /** Puts the routes on the app's own port, but for the endpoints that a management port serves. */
  mount(adapter: AbstractHttpAdapter, appRoutes: AppRoute[]): void {
    const hasManagementPort = this.config.settings.management.port !== false;
    const endpoints = hasManagementPort ? [] : this.endpoints;
    checkForClashes([...endpoints, ...this.subtrees], appRoutes);

    for (const { path, respond } of endpoints) {
      adapter.get(path, async (_request: unknown, response: unknown) => reply(adapter, response, await respond()));
    }
    for (const { path, middleware } of this.subtrees) adapter.use(path, middleware);
  }
}

async function respondOr500(path: string, respond: Respond): Promise<OpenResponse> {
  try {
    return await respond();
  } catch (error) {
    new Logger('Resilience').error(`GET ${path} failed`, (error as Error | undefined)?.stack);
    return { status: 500, contentType: PLAIN_TEXT, body: 'Internal Server Error' };
  }
}

async function reply(adapter: AbstractHttpAdapter, response: unknown, answer: OpenResponse): Promise<void> {
  adapter.setHeader(response, 'Content-Type', answer.contentType);
  adapter.setHeader(response, 'Cache-Control', 'no-store');
  await adapter.reply(response, answer.body, answer.status);
}
