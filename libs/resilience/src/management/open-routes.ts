import type { IncomingMessage, ServerResponse } from 'node:http';
import { Logger } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import { type AppRoute, tidyPath } from '../nest/internals/app-routes.js';

export type OpenResponse = { status: number; contentType: string; body: string };
type Respond = () => Promise<OpenResponse>;
type Middleware = (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;

/** One path that answers GET. `setting` is the key under `resilience` that moves it, and `respond` never rejects. */
type Endpoint = { setting: string; path: string; respond: Respond };
/** A middleware that takes every request under its path. */
type Subtree = { setting: string; path: string; middleware: Middleware };

export const PLAIN_TEXT = 'text/plain; charset=utf-8';

/** The library's own routes, which stand outside the app's prefix, versioning and guards. */
export class OpenRoutes {
  readonly endpoints: Endpoint[] = [];
  private readonly subtrees: Subtree[] = [];

  constructor(private readonly config: LoadedConfig) {}

  get(setting: string, path: string, respond: Respond): void {
    const tidy = tidyPath(path);
    this.endpoints.push({ setting, path: tidy, respond: () => respond().catch((error) => logAnd500(tidy, error)) });
  }

  use(setting: string, path: string, middleware: Middleware): void {
    this.subtrees.push({ setting, path: tidyPath(path), middleware });
  }

  endpointFor({ method, url = '' }: IncomingMessage): Endpoint | undefined {
    if (method !== 'GET' && method !== 'HEAD') return undefined;
    const [path = ''] = url.split('?');
    return this.endpoints.find((endpoint) => endpoint.path === tidyPath(path));
  }

  /** Puts the routes on the app's own port, but for the endpoints that a management port serves. */
  mount(adapter: AbstractHttpAdapter, appRoutes: AppRoute[]): void {
    const endpoints = this.config.settings.management.port === false ? this.endpoints : [];
    checkForClashes([...endpoints, ...this.subtrees], appRoutes);

    for (const { path, respond } of endpoints) {
      adapter.get(path, async (_request: unknown, response: unknown) => {
        const { status, contentType, body } = await respond();
        adapter.setHeader(response, 'Content-Type', contentType);
        adapter.setHeader(response, 'Cache-Control', 'no-store');
        await adapter.reply(response, body, status);
      });
    }
    for (const { path, middleware } of this.subtrees) adapter.use(path, middleware);
  }
}

function logAnd500(path: string, error: Error | undefined): OpenResponse {
  new Logger('Resilience').error(`GET ${path} failed`, error?.stack);
  return { status: 500, contentType: PLAIN_TEXT, body: 'Internal Server Error' };
}

/** Throws if one of the library's routes would hide another route on the same port. */
export function checkForClashes(ownRoutes: (Endpoint | Subtree)[], appRoutes: AppRoute[]): void {
  for (const own of ownRoutes) {
    const isSubtree = 'middleware' in own;
    const takesMethod = (method: string): boolean => isSubtree || method === 'GET' || method === 'ALL';
    const takesPath = (path: string): boolean => {
      const [ours, theirs] = [`${own.path}/`.toLowerCase(), `${path}/`.toLowerCase()];
      return isSubtree ? theirs.startsWith(ours) : theirs === ours;
    };

    const appRoute = appRoutes.find(({ method, servedPaths }) => takesMethod(method) && servedPaths.some(takesPath));
    const ownRoute = ownRoutes.find((other) => other !== own && takesPath(other.path));
    const rival = appRoute ? `the app's ${appRoute.controller.name}.${appRoute.handler.name}` : ownRoute?.setting;
    if (!rival) continue;

    const remedy = `Move it with resilience.${own.setting}${isSubtree ? '' : ', or set that to false'}.`;
    throw new Error(`The route ${own.path} clashes with ${rival}. ${remedy}`);
  }
}
