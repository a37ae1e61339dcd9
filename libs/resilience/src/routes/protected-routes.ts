import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import { type AppRoute, isEventStream, routeKey, tidyPath } from '../nest/internals/app-routes.js';
import type { PipelineCatalog, PolicyNames } from '../registry/pipeline-catalog.js';
import { instancesKey } from '../registry/policy-settings.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from './route.interceptors.js';

type RouteInterceptor = RetryInterceptor | ConcurrencyLimitInterceptor;
type RouteSetting = LoadedConfig['settings']['routes'][number];
type Protection = { setting: RouteSetting; method: string; handlerKey: string; interceptor: RouteInterceptor };

/** Which policies `resilience.routes` gives to which handlers. */
export class ProtectedRoutes {
  /** By the controller's prototype. */
  private readonly byController = new Map<object, Protection[]>();

  constructor(
    private readonly config: LoadedConfig,
    private readonly catalog: PipelineCatalog,
  ) {}

  attach(routes: AppRoute[]): void {
    const settings = this.config.settings.routes;
    if (settings.length > 0) this.catalog.declareAll();
    for (const setting of settings) this.protect(setting, routes);
  }

  interceptorFor(context: ExecutionContext): RouteInterceptor | undefined {
    const protections = this.byController.get(context.getClass().prototype);
    if (!protections) return undefined;

    const requested = context.getArgByIndex<IncomingMessage>(0).method!;
    const key = routeKey(context.getHandler());
    const fitting = protections.filter(({ handlerKey, method }) => handlerKey === key && serves(method, requested));
    const best = fitting.find(({ method }) => method === requested) ?? fitting[0];
    return best?.interceptor;
  }

  protect(setting: RouteSetting, routes: AppRoute[]): void {
    const mistake = (problem: string): Error => new Error(`resilience.routes: "${setting.match}" ${problem}.`);
    const [writtenMethod, writtenPath] = setting.match.trim().split(/\s+/);
    const method = writtenMethod!.toUpperCase();
    const path = tidyPath(writtenPath!);

    const fitting = routes.filter((route) => serves(route.method, method) && route.path === path);
    if (fitting.length === 0) {
      const known = routes.map((route) => `${route.method} ${route.path}`).join(', ');
      throw mistake(`fits no route. The app has: ${known || 'none'}`);
    }

    const names: PolicyNames = {};
    for (const kind of ['retry', 'concurrencyLimit'] as const) {
      const name = setting[kind];
      if (name === undefined) continue;
      if (!this.catalog.policies.has(kind, name))
        throw mistake(`names "${name}", which is not in ${instancesKey(kind)}`);
      names[kind] = name;
    }
    // An event stream has begun its response by the time that it can fail.
    if (fitting.some(({ handler }) => isEventStream(handler))) delete names.retry;

    const pipeline = this.catalog.create(`${method} ${path}`, names);
    const interceptor = names.retry ? new RetryInterceptor(pipeline) : new ConcurrencyLimitInterceptor(pipeline);
    for (const { controller, handler } of fitting) {
      const handlerKey = routeKey(handler);
      const others = this.byController.get(controller.prototype) ?? [];
      const rival = others.find((other) => other.handlerKey === handlerKey && other.method === method)?.setting;
      if (rival && rival !== setting) {
        throw mistake(`and "${rival.match}" both fit ${controller.name}.${handler.name}. Keep one`);
      }
      this.byController.set(controller.prototype, [...others, { setting, method, handlerKey, interceptor }]);
    }
  }
}

function serves(declared: string, requested: string): boolean {
  return declared === requested || declared === 'ALL' || (declared === 'GET' && requested === 'HEAD');
}
