import { RequestMethod } from '@nestjs/common';
import {
  METHOD_METADATA,
  MODULE_PATH,
  PATH_METADATA,
  SSE_METADATA,
  VERSION_METADATA,
} from '@nestjs/common/constants.js';
import { type ApplicationConfig, MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';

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
  return `${Reflect.getMetadata(METHOD_METADATA, handler)} ${Reflect.getMetadata(PATH_METADATA, handler)}`;
}

export function isEventStream(handler: object): boolean {
  return Reflect.getMetadata(SSE_METADATA, handler) === true;
}

/** The routes of the app's own controllers. */
export function* appRoutes(modules: ModulesContainer, config: ApplicationConfig): Iterable<AppRoute> {
  for (const module of modules.values()) {
    const modulePath: string | undefined = Reflect.getMetadata(MODULE_PATH + modules.applicationId, module.metatype);
    for (const { metatype: controller } of module.controllers.values()) {
      yield* routesOf(controller!, modulePath, config);
    }
  }
}

function* routesOf(
  controller: Function,
  modulePath: string | undefined,
  config: ApplicationConfig,
): Iterable<AppRoute> {
  const pathFactory = new RoutePathFactory(config);
  const globalPrefix = config.getGlobalPrefix();
  const versioningOptions = config.getVersioning();
  const controllerVersion = Reflect.getMetadata(VERSION_METADATA, controller) ?? versioningOptions?.defaultVersion;

  for (const handler of routeHandlersOf(controller)) {
    const verb: RequestMethod = Reflect.getMetadata(METHOD_METADATA, handler);
    const methodVersion = Reflect.getMetadata(VERSION_METADATA, handler);
    const placement = { globalPrefix, versioningOptions, modulePath, controllerVersion, methodVersion };

    for (const path of declaredPaths(controller, handler)) {
      const servedPaths = pathFactory.create({ ...placement, ctrlPath: path }, verb).map(tidyPath);
      yield { controller, handler, method: RequestMethod[verb], path, servedPaths };
    }
  }
}

function routeHandlersOf({ prototype }: Function): Function[] {
  const methods = new MetadataScanner().getAllMethodNames(prototype).map((key): Function => prototype[key]);
  return methods.filter((method) => Reflect.hasMetadata(METHOD_METADATA, method));
}

/** A controller and a handler may each have several paths, and every pair is served. */
function declaredPaths(controller: object, handler: object): string[] {
  return pathsOf(controller).flatMap((base) => pathsOf(handler).map((own) => tidyPath(`${base}/${own}`)));
}

function pathsOf(target: object): string[] {
  return [Reflect.getMetadata(PATH_METADATA, target) ?? '/'].flat();
}
