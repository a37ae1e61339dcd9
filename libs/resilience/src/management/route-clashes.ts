import type { AppRoute } from '../nest/internals/app-routes.js';

interface OwnRoute {
  /** The key that moves it. */
  readonly setting: string;
  readonly path: string;
  /** A middleware takes every method, and every path under its own. */
  readonly middleware?: unknown;
}

/** Throws if one of the library's routes would hide another route on the same port. */
export function checkForClashes(ownRoutes: readonly OwnRoute[], appRoutes: readonly AppRoute[]): void {
  for (const route of ownRoutes) {
    const appRoute = appRoutes.find((other) => hidesAppRoute(route, other));
    if (appRoute) throw clashError(route, `the app's ${appRoute.controller.name}.${appRoute.handler.name}`);

    const ownRoute = ownRoutes.find((other) => other !== route && takesPath(route, other.path));
    if (ownRoute) throw clashError(route, ownRoute.setting);
  }
}

function hidesAppRoute(route: OwnRoute, { method, servedPaths }: AppRoute): boolean {
  const takesMethod = route.middleware !== undefined || method === 'GET' || method === 'ALL';
  return takesMethod && servedPaths.some((path) => takesPath(route, path));
}

function takesPath(route: OwnRoute, path: string): boolean {
  const own = `${route.path.toLowerCase()}/`;
  const other = `${path.toLowerCase()}/`;
  return route.middleware ? other.startsWith(own) : other === own;
}

function clashError({ setting, path, middleware }: OwnRoute, other: string): Error {
  const key = setting.startsWith('resilience.') ? setting : `resilience.${setting}`;
  const remedy = middleware ? `Move it with ${key}.` : `Move it with ${key}, or set that to false.`;
  return new Error(`The route ${path} clashes with ${other}. ${remedy}`);
}
