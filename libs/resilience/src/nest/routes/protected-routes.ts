import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { Pipeline } from '../../core/index.js';
import type { PipelineCatalog } from '../policies/pipeline-catalog.js';
import { instancesKey } from '../policies/policy-settings.js';
import { type AppRoute, routeKey, tidyPath } from './app-routes.js';

type RouteKind = 'retry' | 'concurrencyLimit';
type RouteSetting = { match: string } & { [Kind in RouteKind]?: string | undefined };
type RoutePipelines = { [Kind in RouteKind]: Pipeline | undefined };

interface Protection {
  readonly setting: RouteSetting;
  readonly method: string;
  readonly handlerKey: string;
  readonly pipelines: RoutePipelines;
}

/** Which pipelines `resilience.routes` gives to which handlers. */
export class ProtectedRoutes {
  private readonly byController = new Map<object, Protection[]>();

  constructor(
    private readonly settings: readonly RouteSetting[],
    private readonly catalog: PipelineCatalog,
  ) {}

  uses(kind: RouteKind): boolean {
    return this.catalog.policies.settings.isEnabled(kind) && this.settings.some((route) => route[kind] !== undefined);
  }

  attach(routes: AppRoute[]): void {
    if (this.settings.length > 0) this.catalog.declareAll();
    for (const setting of this.settings) this.protect(setting, routes);
  }

  find(context: ExecutionContext, kind: RouteKind): Pipeline | undefined {
    const protections = this.byController.get(context.getClass());
    if (!protections || context.getType() !== 'http') return undefined;

    const requested = context.getArgByIndex<IncomingMessage>(0).method!;
    const key = routeKey(context.getHandler());
    const fitting = protections.filter(({ handlerKey, method }) => handlerKey === key && serves(method, requested));
    const best = fitting.find(({ method }) => method === requested) ?? fitting[0];
    return best?.pipelines[kind];
  }

  private protect(setting: RouteSetting, routes: AppRoute[]): void {
    const [writtenMethod, writtenPath] = setting.match.trim().split(/\s+/);
    const method = writtenMethod!.toUpperCase();
    const path = tidyPath(writtenPath!);

    const fitting = routes.filter((route) => serves(route.method, method) && route.path === path);
    if (fitting.length === 0) {
      const known = routes.map((route) => `${route.method} ${route.path}`).join(', ');
      throw mistake(setting, `fits no route. The app has: ${known || 'none'}`);
    }

    const pipelines = this.pipelinesFor(setting, `${method} ${path}`);
    for (const route of fitting) this.add(route, { setting, method, handlerKey: routeKey(route.handler), pipelines });
  }

  private pipelinesFor(setting: RouteSetting, name: string): RoutePipelines {
    // Only the outer pipeline is listed, or each request would be measured twice.
    const isRetried = setting.retry !== undefined && this.uses('retry');
    return {
      retry: this.pipelineFor(setting, 'retry', name, isRetried),
      concurrencyLimit: this.pipelineFor(setting, 'concurrencyLimit', name, !isRetried),
    };
  }

  private pipelineFor(setting: RouteSetting, kind: RouteKind, name: string, listed: boolean): Pipeline | undefined {
    const policyName = setting[kind];
    if (policyName === undefined) return undefined;
    if (!this.catalog.policies.has(kind, policyName)) {
      throw mistake(setting, `names "${policyName}", which is not in ${instancesKey(kind)}`);
    }
    return this.catalog.create(name, { [kind]: policyName }, { listed });
  }

  private add({ controller, handler }: AppRoute, protection: Protection): void {
    const { setting, method, handlerKey } = protection;
    const others = this.byController.get(controller) ?? [];
    const rival = others.find(
      (other) => other.setting !== setting && other.handlerKey === handlerKey && other.method === method,
    );
    if (rival) {
      throw mistake(setting, `and "${rival.setting.match}" both fit ${controller.name}.${handler.name}. Keep one`);
    }
    this.byController.set(controller, [...others, protection]);
  }
}

function serves(declared: string, requested: string): boolean {
  return declared === requested || declared === 'ALL' || (declared === 'GET' && requested === 'HEAD');
}

function mistake({ match }: RouteSetting, problem: string): Error {
  return new Error(`resilience.routes: "${match}" ${problem}.`);
}
