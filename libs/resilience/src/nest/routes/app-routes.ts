import { RequestMethod } from '@nestjs/common';
import { METHOD_METADATA, MODULE_PATH, PATH_METADATA, VERSION_METADATA } from '@nestjs/common/constants.js';
import { type ApplicationConfig, MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';

/** One path of one handler. */
export interface AppRoute {
  readonly controller: { readonly name: string };
  readonly handler: { readonly name: string };
  /** `GET`, `POST`, … or `ALL`. */
  readonly method: string;
  /** As the controller and the method declare it. */
  readonly path: string;
  /** As it is served: with the app's prefix, the versions and the module's path. */
  readonly servedPaths: string[];
}

export const tidyPath = (path: string): string => `/${path.split('/').filter(Boolean).join('/')}`;
const pathsOf = (target: object): string[] => [Reflect.getMetadata(PATH_METADATA, target) ?? '/'].flat();

/** Knows a handler by its route: a tracer such as OpenTelemetry gives Nest another function, with the same metadata. */
export function routeKey(handler: object): string {
  return `${Reflect.getMetadata(METHOD_METADATA, handler)} ${Reflect.getMetadata(PATH_METADATA, handler)}`;
}

/** The routes of the app's own controllers. */
export function* appRoutes(modules: ModulesContainer, config: ApplicationConfig): Iterable<AppRoute> {
  const factory = new RoutePathFactory(config);
  const app = { globalPrefix: config.getGlobalPrefix(), versioningOptions: config.getVersioning() };
  for (const { controllers, metatype: module } of modules.values()) {
    const modulePath = Reflect.getMetadata(MODULE_PATH + modules.applicationId, module);
    for (const controller of Array.from(controllers.values(), ({ metatype }) => metatype!)) {
      const controllerVersion =
        Reflect.getMetadata(VERSION_METADATA, controller) ?? app.versioningOptions?.defaultVersion;
      const methods = new MetadataScanner()
        .getAllMethodNames(controller.prototype)
        .map((key) => controller.prototype[key]);
      for (const handler of methods.filter((method) => Reflect.hasMetadata(METHOD_METADATA, method))) {
        const verb: RequestMethod = Reflect.getMetadata(METHOD_METADATA, handler);
        const route = {
          ...app,
          modulePath,
          controllerVersion,
          methodVersion: Reflect.getMetadata(VERSION_METADATA, handler),
        };
        for (const path of pathsOf(controller).flatMap((base) =>
          pathsOf(handler).map((own) => tidyPath(`${base}/${own}`)),
        )) {
          const servedPaths = factory.create({ ...route, ctrlPath: path }, verb).map(tidyPath);
          yield { controller, handler, method: RequestMethod[verb], path, servedPaths };
        }
      }
    }
  }
}
