import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { Pipeline } from '../../core/index.js';
import type { PipelineCatalog } from '../policies/pipeline-catalog.js';
import { KINDS } from '../policies/policy-kinds.js';
import { type AppRoute, tidyPath } from './app-routes.js';

export type RouteKind = 'retry' | 'concurrencyLimit';

export interface RouteSetting extends Partial<Record<RouteKind, string | undefined>> {
  readonly match: string;
}

interface Protection extends Partial<Record<RouteKind, Pipeline>> {
  readonly match: string;
  readonly method: string;
  readonly key: string;
}

/** Which pipelines `resilience.routes` gives to which handlers. */
export class ProtectedRoutes {
  private readonly byController = new Map<object, Map<object, Protection[]>>();

  constructor(
    private readonly settings: readonly RouteSetting[],
    private readonly catalog: PipelineCatalog,
  ) {}

  uses(kind: RouteKind): boolean {
    return (
      this.catalog.policies.settings.enabled(kind) && this.settings.some((route) => route[kind] !== undefined)
    );
  }

  attach(routes: AppRoute[]): void {
    this.catalog.declareAll();
    for (const setting of this.settings) {
      const [verb = '', path = ''] = setting.match.trim().split(/\s+/);
      const method = verb.toUpperCase();
      const fitting = routes.filter(
        (route) => serves(route.method, method) && route.declaredPaths.includes(tidyPath(path)),
      );
      if (fitting.length === 0) throw mistake(setting, `fits no route. The app has: ${list(routes)}`);
      const pipelines = this.pipelinesFor(setting, method, `${method} ${tidyPath(path)}`);
      for (const route of fitting)
        this.add(route, { ...pipelines, match: setting.match, method, key: route.key });
    }
  }

  find(context: ExecutionContext, kind: RouteKind): Pipeline | undefined {
    const protections = this.byController.get(context.getClass())?.get(context.getHandler());
    if (!protections || context.getType() !== 'http') return undefined;
    const { method = '' } = context.getArgByIndex<IncomingMessage>(0);
    const exact = protections.find((protection) => protection.method === method);
    return (exact ?? protections.find((protection) => serves(protection.method, method)))?.[kind];
  }

  private pipelinesFor(
    setting: RouteSetting,
    method: string,
    name: string,
  ): Partial<Record<RouteKind, Pipeline>> {
    if (setting.retry !== undefined && method !== 'GET' && method !== 'HEAD') {
      throw mistake(setting, 'cannot have a retry: only GET and HEAD are safe to run twice.');
    }
    const pipelines: Partial<Record<RouteKind, Pipeline>> = {};
    for (const kind of ['retry', 'concurrencyLimit'] as const) {
      const instance = setting[kind];
      if (instance === undefined) continue;
      if (!this.catalog.policies.has(kind, instance)) {
        throw mistake(
          setting,
          `names "${instance}", which is not in resilience.${KINDS[kind].section}.instances.`,
        );
      }
      // Only the outer pipeline is listed, or each request would be measured twice.
      const listed = kind === 'retry' || setting.retry === undefined || !this.uses('retry');
      pipelines[kind] = this.catalog.create(name, { [kind]: instance }, { listed });
    }
    return pipelines;
  }

  private add({ controller, handler }: AppRoute, protection: Protection): void {
    const handlers = this.byController.get(controller) ?? new Map<object, Protection[]>();
    const others = handlers.get(handler) ?? [];
    const twin = others.find(({ method }) => method === protection.method);
    if (twin)
      throw mistake(protection, `and "${twin.match}" both fit ${controller.name}.${twin.key}. Keep one.`);
    this.byController.set(controller, handlers.set(handler, [...others, protection]));
  }
}

function serves(declared: string, requested: string): boolean {
  return declared === requested || declared === 'ALL' || (declared === 'GET' && requested === 'HEAD');
}

function list(routes: AppRoute[]): string {
  const matches = routes.flatMap(({ method, declaredPaths }) =>
    declaredPaths.map((path) => `${method} ${path}`),
  );
  return [...new Set(matches)].join(', ') || 'none';
}

function mistake({ match }: { match: string }, problem: string): Error {
  return new Error(`resilience.routes: "${match}" ${problem}`);
}
