import type { IncomingMessage, ServerResponse } from 'node:http';
import { Logger } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { type AppRoute, tidyPath } from './routes/app-routes.js';

export type OpenResponse = { status: number; contentType: string; body: string };
type Middleware = (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;
type OpenRoute = { setting: string; path: string; respond?: () => Promise<OpenResponse>; middleware?: Middleware };

/** Routes on the HTTP adapter itself, outside the app's prefix, versioning and guards. */
export class OpenRoutes {
  private readonly routes: OpenRoute[] = [];

  /** `setting` is the key under `resilience` that moves the route, such as `metrics.path`. */
  get(setting: string, path: string, respond: () => Promise<OpenResponse>): void {
    this.routes.push({ setting, path: tidyPath(path), respond });
  }

  use(setting: string, path: string, middleware: Middleware): void {
    this.routes.push({ setting, path: tidyPath(path), middleware });
  }

  mount(adapter: AbstractHttpAdapter, appRoutes: AppRoute[]): void {
    for (const route of this.routes) {
      this.checkForClash(route, appRoutes);
      if (route.middleware) adapter.use(route.path, route.middleware);
      else adapter.get(route.path, (_request: unknown, response: unknown) => answer(route, adapter, response));
    }
  }

  private checkForClash(route: OpenRoute, appRoutes: AppRoute[]): void {
    const { path, middleware, setting } = route;
    const own = `${path.toLowerCase()}/`;
    const covers = (other: string): boolean =>
      middleware ? `${other.toLowerCase()}/`.startsWith(own) : `${other.toLowerCase()}/` === own;
    const readable = appRoutes.filter(({ method }) => middleware ?? (method === 'GET' || method === 'ALL'));
    const theirs = readable.find(({ servedPaths }) => servedPaths.some(covers));
    const ours = this.routes.find((other) => other !== route && covers(other.path));
    const clash = theirs ? `the app's ${theirs.controller.name}.${theirs.handler.name}` : ours?.setting;
    const remedy = `Move it with ${setting.replace(/^(resilience\.)?/, 'resilience.')}${middleware ? '' : ', or set that to false'}`;
    if (clash) throw new Error(`The route ${path} clashes with ${clash}. ${remedy}.`);
  }
}

async function answer({ path, respond }: OpenRoute, adapter: AbstractHttpAdapter, response: unknown): Promise<void> {
  const { status, contentType, body } = await respond!().catch((error: unknown) => {
    new Logger('Resilience').error(`GET ${path} failed`, (error as Error | undefined)?.stack);
    return { status: 500, contentType: 'text/plain; charset=utf-8', body: 'Internal Server Error' };
  });
  adapter.setHeader(response, 'Content-Type', contentType);
  adapter.setHeader(response, 'Cache-Control', 'no-store');
  await adapter.reply(response, body, status);
}
