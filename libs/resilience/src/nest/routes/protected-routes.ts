import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { Pipeline } from '../../core/index.js';
import type { PipelineCatalog } from '../policies/pipeline-catalog.js';
import { instancesKey } from '../policies/policy-kinds.js';
import { type AppRoute, routeKey, tidyPath } from './app-routes.js';

type RouteKind = 'retry' | 'concurrencyLimit';
type RouteSetting = { match: string } & { [Kind in RouteKind]?: string | undefined };
type Protection = { setting: RouteSetting; method: string; key: string } & { [Kind in RouteKind]?: Pipeline };

/** Which pipelines `resilience.routes` gives to which handlers. */
export class ProtectedRoutes {
  private readonly byController = new Map<object, Protection[]>();

  constructor(
    private readonly settings: readonly RouteSetting[],
    private readonly catalog: PipelineCatalog,
  ) {}

  uses(kind: RouteKind): boolean {
    return this.catalog.policies.settings.enabled(kind) && this.settings.some((route) => route[kind] !== undefined);
  }

  attach(routes: AppRoute[]): void {
    if (this.settings.length > 0) this.catalog.declareAll();
    for (const setting of this.settings) this.protect(setting, routes);
  }

  find(context: ExecutionContext, kind: RouteKind): Pipeline | undefined {
    const protections = this.byController.get(context.getClass());
    if (!protections || context.getType() !== 'http') return undefined;
    const requested = context.getArgByIndex<IncomingMessage>(0).method!;
    const handlerKey = routeKey(context.getHandler());
    const fitting = protections.filter(({ key, method }) => key === handlerKey && serves(method, requested));
    return (fitting.find(({ method }) => method === requested) ?? fitting[0])?.[kind];
  }

  private protect(setting: RouteSetting, routes: AppRoute[]): void {
    const mistake = (problem: string): Error => new Error(`resilience.routes: "${setting.match}" ${problem}.`);
    const [verb, written] = setting.match.trim().split(/\s+/);
    const [method, path] = [verb!.toUpperCase(), tidyPath(written!)];
    const fitting = routes.filter((route) => serves(route.method, method) && route.path === path);
    if (fitting.length === 0) {
      throw mistake(
        `fits no route. The app has: ${routes.map((route) => `${route.method} ${route.path}`).join(', ') || 'none'}`,
      );
    }

    const pipelineOf = (kind: RouteKind, listed: boolean): Pipeline | undefined => {
      const name = setting[kind];
      if (name === undefined) return undefined;
      if (!this.catalog.policies.has(kind, name))
        throw mistake(`names "${name}", which is not in ${instancesKey(kind)}`);
      return this.catalog.create(`${method} ${path}`, [[kind, name]], { listed });
    };
    const retry = pipelineOf('retry', this.uses('retry'));
    // Only the outer pipeline is listed, or each request would be measured twice.
    const concurrencyLimit = pipelineOf('concurrencyLimit', !(retry && this.uses('retry')));
    for (const { controller, handler } of fitting) {
      const [others, key] = [this.byController.get(controller) ?? [], routeKey(handler)];
      const twin = others.find((other) => other.setting !== setting && other.key === key && other.method === method);
      if (twin) throw mistake(`and "${twin.setting.match}" both fit ${controller.name}.${handler.name}. Keep one`);
      this.byController.set(controller, [...others, { setting, method, key, retry, concurrencyLimit }]);
    }
  }
}

function serves(declared: string, requested: string): boolean {
  return declared === requested || declared === 'ALL' || (declared === 'GET' && requested === 'HEAD');
}
