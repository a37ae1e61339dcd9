import { RequestMethod, type Type } from '@nestjs/common';
import { METHOD_METADATA, MODULE_PATH, PATH_METADATA, VERSION_METADATA } from '@nestjs/common/constants.js';
import { type ApplicationConfig, MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';

export interface AppRoute {
  readonly controller: Type;
  readonly key: string;
  readonly handler: object;
  /** `GET`, `POST`, … or `ALL`. */
  readonly method: string;
  /** As the controller and the method declare them. */
  readonly declaredPaths: string[];
  /** As they are served: with the app's prefix, the version and the module's path. */
  readonly servedPaths: string[];
}

export function tidyPath(path: string): string {
  return `/${path.split('/').filter(Boolean).join('/')}`;
}

/** The routes of the app's own controllers. */
export function appRoutes(modules: ModulesContainer, config: ApplicationConfig): AppRoute[] {
  const paths = new RoutePathFactory(config);
  const scanner = new MetadataScanner();
  const versioningOptions = config.getVersioning();
  const routes: AppRoute[] = [];
  for (const { controllers, metatype: module } of modules.values()) {
    const modulePath =
      Reflect.getMetadata(MODULE_PATH + modules.applicationId, module) ??
      Reflect.getMetadata(MODULE_PATH, module);
    for (const { metatype } of controllers.values()) {
      const controller = metatype as Type;
      const controllerVersion =
        versioningOptions &&
        (Reflect.getMetadata(VERSION_METADATA, controller) ?? versioningOptions.defaultVersion);
      for (const key of scanner.getAllMethodNames(controller.prototype)) {
        const handler: object = controller.prototype[key];
        const method: RequestMethod | undefined = Reflect.getMetadata(METHOD_METADATA, handler);
        if (method === undefined) continue;
        const declared = pathsOf(controller).flatMap((ctrlPath) =>
          pathsOf(handler).map((methodPath) => ({ ctrlPath, methodPath })),
        );
        const served = {
          globalPrefix: config.getGlobalPrefix(),
          modulePath,
          versioningOptions,
          controllerVersion,
          methodVersion: Reflect.getMetadata(VERSION_METADATA, handler),
        };
        routes.push({
          controller,
          key,
          handler,
          method: RequestMethod[method],
          declaredPaths: declared.map(({ ctrlPath, methodPath }) => tidyPath(`${ctrlPath}/${methodPath}`)),
          servedPaths: declared.flatMap((path) => paths.create({ ...path, ...served }, method)).map(tidyPath),
        });
      }
    }
  }
  return routes;
}

function pathsOf(target: object): string[] {
  return [Reflect.getMetadata(PATH_METADATA, target) ?? '/'].flat();
}
