import { Controller, RequestMethod, Sse, Version, VersioningType } from '@nestjs/common';
import * as keys from '@nestjs/common/constants.js';
import { ApplicationConfig, MetadataScanner, ModulesContainer, RouterModule } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
import { assertNest } from './assert-nest.js';

/** One path of one handler. */
export interface AppRoute {
  readonly controller: { readonly name: string; readonly prototype: object };
  readonly handler: { readonly name: string };
  /** `GET`, `POST`, … or `ALL`. */
  readonly method: string;
  /** As the controller and the method declare it. */
  readonly path: string;
  /** As it is served: with the app's prefix, the versions and the module's path. */
  readonly servedPaths: string[];
}

/** With one leading slash, and no trailing or doubled one. */
export function tidyPath(path: string): string {
  const segments = path.split('/').filter((segment) => segment !== '');
  return `/${segments.join('/')}`;
}

/** Knows a handler by its route: a tracer such as OpenTelemetry gives Nest another function, with the same metadata. */
export function routeKey(handler: object): string {
  return `${Reflect.getMetadata(keys.METHOD_METADATA, handler)} ${Reflect.getMetadata(keys.PATH_METADATA, handler)}`;
}

export function isEventStream(handler: object): boolean {
  return Reflect.getMetadata(keys.SSE_METADATA, handler) === true;
}

/** The routes of the app's own controllers. */
export function appRoutes(modules: ModulesContainer, config: ApplicationConfig): AppRoute[] {
  assertReadsRoutes();
  return [...modules.values()].flatMap(({ metatype: module, controllers }) =>
    [...controllers.values()].flatMap(({ metatype }) => routesOf(metatype!, pathOfModule(module, modules), config)),
  );
}

function assertReadsRoutes(): void {
  @Controller('reports')
  class Probe {
    @Sse('live')
    @Version('1')
    live(): void {}
  }
  const modules = new ModulesContainer();
  new RouterModule(modules, [{ path: 'admin', module: Probe }]);
  const config = new ApplicationConfig();
  config.setGlobalPrefix('api');
  config.enableVersioning({ type: VersioningType.URI });

  const [route] = routesOf(Probe, pathOfModule(Probe, modules), config);
  const isRight = route?.method === 'GET' && route.servedPaths[0] === '/api/v1/admin/reports/live';
  assertNest(isRight && isEventStream(route.handler), "a route's metadata tells its method and its path");
}

function routesOf(controller: Function, modulePath: string | undefined, config: ApplicationConfig): AppRoute[] {
  const globalPrefix = config.getGlobalPrefix();
  const versioningOptions = config.getVersioning();
  const controllerVersion = Reflect.getMetadata(keys.VERSION_METADATA, controller) ?? versioningOptions?.defaultVersion;

  return new MetadataScanner().getAllMethodNames(controller.prototype).flatMap((name) => {
    const handler: Function = controller.prototype[name];
    const verb: RequestMethod | undefined = Reflect.getMetadata(keys.METHOD_METADATA, handler);
    if (verb === undefined) return [];

    const methodVersion = Reflect.getMetadata(keys.VERSION_METADATA, handler);
    const placement = { globalPrefix, versioningOptions, modulePath, controllerVersion, methodVersion };
    // A controller and a handler may each have several paths, and every pair is served.
    const paths = pathsOf(controller).flatMap((base) => pathsOf(handler).map((own) => tidyPath(`${base}/${own}`)));
    return paths.map((path) => {
      const servedPaths = new RoutePathFactory(config).create({ ...placement, ctrlPath: path }, verb).map(tidyPath);
      return { controller, handler, method: RequestMethod[verb], path, servedPaths };
    });
  });
}

function pathOfModule(module: object, { applicationId }: ModulesContainer): string | undefined {
  return Reflect.getMetadata(keys.MODULE_PATH + applicationId, module);
}

function pathsOf(target: object): string[] {
  return [Reflect.getMetadata(keys.PATH_METADATA, target) ?? '/'].flat();
}
