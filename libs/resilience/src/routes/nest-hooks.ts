// With any interceptor on it, a route runs through Observables and an async resource, which costs a trivial one a tenth
// of its rate or more. Nest has no public way to intercept only some routes from outside, nor to see an error before the
// app's filters do. So three of its methods are wrapped, here alone. The install test covers each major version.
import type { ArgumentsHost, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { InterceptorsConsumer } from '@nestjs/core/interceptors/interceptors-consumer.js';
import { InterceptorsContextCreator } from '@nestjs/core/interceptors/interceptors-context-creator.js';

/** Runs a route's pipes and its handler. */
export type Handle = () => Promise<unknown>;

export interface RouteInterceptor extends NestInterceptor {
  /** As `intercept` with no Observables, on a route that has no other interceptor. Undefined leaves it to `intercept`. */
  interceptAlone?(context: ExecutionContext, handle: Handle): Promise<unknown> | undefined;
}

type ChooseInterceptors = (controller: object, handler: object) => RouteInterceptor[];
type TranslateError = (error: unknown, host: ArgumentsHost) => unknown;

/** The wrappers serve every app of the process, and leave alone those that are not listed here. */
const choosersByConfig = new WeakMap<object, ChooseInterceptors>();
const translatorsByAdapter = new WeakMap<object, TranslateError>();
const loneInterceptors = new WeakMap<NestInterceptor[], RouteInterceptor>();
let areWrapped = false;

/** `choose` is asked as each route is mounted. What it gives goes outside the app's own interceptors. */
export function interceptRoutes(config: ApplicationConfig, choose: ChooseInterceptors): void {
  wrapOnce();
  choosersByConfig.set(config, choose);
}

/** The app's filters get what `translate` makes of an uncaught error. */
export function translateErrors(adapter: AbstractHttpAdapter, translate: TranslateError): void {
  wrapOnce();
  translatorsByAdapter.set(adapter, translate);
}

function wrapOnce(): void {
  if (areWrapped) return;
  areWrapped = true;
  wrapInterceptorLookup(InterceptorsContextCreator.prototype);
  wrapInterception(InterceptorsConsumer.prototype);
  wrapErrorHandling(ExceptionsHandler.prototype);
}

function wrapInterceptorLookup(prototype: InterceptorsContextCreator): void {
  const create = Reflect.get(prototype, 'create');
  prototype.create = function (controller, handler, ...rest) {
    const appsOwn = create.call(this, controller, handler, ...rest);
    const choose = choosersByConfig.get(Reflect.get(this, 'config'));
    const ours = choose?.(controller, handler) ?? [];
    if (ours.length === 0) return appsOwn;

    const all = [...ours, ...appsOwn];
    if (all.length === 1) loneInterceptors.set(all, ours[0]!);
    return all;
  };
}

function wrapInterception(prototype: InterceptorsConsumer): void {
  const intercept = Reflect.get(prototype, 'intercept');
  prototype.intercept = function (interceptors, args, controller, handler, handle, type) {
    const lone = type === 'http' && interceptors.length === 1 ? loneInterceptors.get(interceptors) : undefined;
    const result = lone?.interceptAlone?.(this.createContext(args, controller, handler), handle);
    return result ?? intercept.call(this, interceptors, args, controller, handler, handle, type);
  };
}

function wrapErrorHandling(prototype: ExceptionsHandler): void {
  const next = Reflect.get(prototype, 'next');
  prototype.next = function (error, host) {
    const translate = translatorsByAdapter.get(Reflect.get(this, 'applicationRef'));
    return next.call(this, translate ? (translate(error, host) as Error) : error, host);
  };
}
