import type { IncomingMessage, ServerResponse } from 'node:http';
import { Logger } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { type AppRoute, tidyPath } from './routes/app-routes.js';

export interface OpenResponse {
  status: number;
  contentType: string;
  body: string;
}

type Middleware = (
  request: IncomingMessage,
  response: ServerResponse,
  next: (error?: unknown) => void,
) => void;

interface OpenRoute {
  readonly setting: string;
  readonly path: string;
  readonly takesSubpaths: boolean;
  mount(adapter: AbstractHttpAdapter): void;
}

/** Routes on the HTTP adapter itself, outside the app's prefix, versioning, middleware and guards. */
export class OpenRoutes {
  private readonly routes: OpenRoute[] = [];

  /** `setting` is the key under `resilience` that moves the route, such as `metrics.path`. */
  get(setting: string, path: string, respond: () => Promise<OpenResponse>): void {
    const mount = (adapter: AbstractHttpAdapter): void => {
      adapter.get(tidyPath(path), async (_request: unknown, response: unknown) => {
        const { status, contentType, body } = await respond().catch((error: unknown) => failure(path, error));
        adapter.setHeader(response, 'Content-Type', contentType);
        adapter.setHeader(response, 'Cache-Control', 'no-store');
        await adapter.reply(response, body, status);
      });
    };
    this.routes.push({ setting, path: tidyPath(path), takesSubpaths: false, mount });
  }

  use(setting: string, path: string, middleware: Middleware): void {
    const mount = (adapter: AbstractHttpAdapter): void => void adapter.use(tidyPath(path), middleware);
    this.routes.push({ setting, path: tidyPath(path), takesSubpaths: true, mount });
  }

  mount(adapter: AbstractHttpAdapter, appRoutes: AppRoute[]): void {
    for (const route of this.routes) {
      const clash = this.clashOf(route, appRoutes);
      if (clash) {
        const setting = route.setting.replace(/^(resilience\.)?/, 'resilience.');
        const orOff = route.takesSubpaths ? '' : ', or turn it off with false';
        throw new Error(`The route ${route.path} clashes with ${clash}. Move it with ${setting}${orOff}.`);
      }
      route.mount(adapter);
    }
  }

  private clashOf(route: OpenRoute, appRoutes: AppRoute[]): string | undefined {
    const own = route.path.toLowerCase();
    const covers = (path: string): boolean =>
      path.toLowerCase() === own || (route.takesSubpaths && path.toLowerCase().startsWith(`${own}/`));
    const theirs = appRoutes.find(
      ({ method, servedPaths }) =>
        (route.takesSubpaths || method === 'GET' || method === 'ALL') && servedPaths.some(covers),
    );
    if (theirs) return `the app's ${theirs.controller.name}.${theirs.key}`;
    return this.routes.find((other) => other !== route && covers(other.path))?.setting;
  }
}

function failure(path: string, error: unknown): OpenResponse {
  new Logger('Resilience').error(`GET ${path} failed`, (error as Error | undefined)?.stack);
  return { status: 500, contentType: 'text/plain; charset=utf-8', body: 'Internal Server Error' };
}
