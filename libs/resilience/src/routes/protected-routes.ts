import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import type { PipelineCatalog, PolicyNames } from '../registry/pipeline-catalog.js';
import { instancesKey } from '../registry/policy-settings.js';
import { type AppRoute, isEventStream, routeKey, tidyPath } from '../nest/internals/app-routes.js';
import { ConcurrencyLimitInterceptor, RetryInterceptor } from './route.interceptors.js';

type RouteInterceptor = RetryInterceptor | ConcurrencyLimitInterceptor;
type RouteKind = 'retry' | 'concurrencyLimit';
type RouteSetting = { match: string } & { [Kind in RouteKind]?: string | undefined };

interface Protection {
  readonly setting: RouteSetting;
  readonly method: string;
  readonly handlerKey: string;
  readonly interceptor: RouteInterceptor;
}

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
    const [writtenMethod, writtenPath] = setting.match.trim().split(/\s+/);
    const method = writtenMethod!.toUpperCase();
    const path = tidyPath(writtenPath!);

    const fitting = routes.filter((route) => serves(route.method, method) && route.path === path);
    if (fitting.length === 0) {
      const known = routes.map((route) => `${route.method} ${route.path}`).join(', ');
      throw mistake(setting, `fits no route. The app has: ${known || 'none'}`);
    }

    // An event stream has begun its response by the time that it can fail.
    const mayRetry = !fitting.some(({ handler }) => isEventStream(handler));
    const names = this.policyNames(setting);
    if (!mayRetry) delete names.retry;

    const pipeline = this.catalog.create(`${method} ${path}`, names);
    const interceptor = names.retry ? new RetryInterceptor(pipeline) : new ConcurrencyLimitInterceptor(pipeline);
    for (const route of fitting) {
      this.add(route, { setting, method, handlerKey: routeKey(route.handler), interceptor });
    }
  }

  private policyNames(setting: RouteSetting): PolicyNames {
    const names: PolicyNames = {};
    for (const kind of ['retry', 'concurrencyLimit'] as const) {
      const name = setting[kind];
      if (name === undefined) continue;
      if (!this.catalog.policies.has(kind, name)) {
        throw mistake(setting, `names "${name}", which is not in ${instancesKey(kind)}`);
      }
      names[kind] = name;
    }
    return names;
  }

  private add({ controller, handler }: AppRoute, protection: Protection): void {
    const { setting, method, handlerKey } = protection;
    const others = this.byController.get(controller.prototype) ?? [];
    const rival = others.find(
      (other) => other.setting !== setting && other.handlerKey === handlerKey && other.method === method,
    );
    if (rival) {
      throw mistake(setting, `and "${rival.setting.match}" both fit ${controller.name}.${handler.name}. Keep one`);
    }
    this.byController.set(controller.prototype, [...others, protection]);
  }
}

function serves(declared: string, requested: string): boolean {
  return declared === requested || declared === 'ALL' || (declared === 'GET' && requested === 'HEAD');
}

function mistake({ match }: RouteSetting, problem: string): Error {
  return new Error(`resilience.routes: "${match}" ${problem}.`);
}
