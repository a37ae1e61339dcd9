import { type NestInterceptor, type Type, UseInterceptors } from '@nestjs/common';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import type { Module } from '@nestjs/core/injector/module.js';
import { propertyOf } from '../../core/failure/causes.js';
import { assertNest } from './assert-nest.js';

// Nest's own keys, written out so that an app without these packages need not load them.
const PATTERN_HANDLER_TYPE = 'microservices:handler_type';
const EVENT_HANDLER = 2;
const PATTERNS = 'microservices:pattern';
const GRPC_STREAM_CALL = 'pt_stream';
const IS_GATEWAY = 'websockets:is_gateway';
const IS_SUBSCRIPTION = 'websockets:message_mapping';

/** A method that a microservice's server or a WebSocket gateway calls. */
export interface MessageHandler {
  /**
   * `request` is `@MessagePattern` and gRPC, and `socket` is `@SubscribeMessage`. Nest sends no reply for the
   * `unanswered` ones: `@EventPattern`, and `@GrpcStreamCall`, which writes its own.
   */
  readonly kind: 'request' | 'socket' | 'unanswered';
  readonly module: Module;
  /** The prototype that declares the method, which may be a base class's. */
  readonly prototype: Record<string, object>;
  readonly key: string;
}

export function findMessageHandlers(modules: ModulesContainer): MessageHandler[] {
  return [...modules.values()].flatMap((module) => {
    const controllers = classesOf(module.controllers);
    const gateways = classesOf(module.providers).filter((provider) => Reflect.hasMetadata(IS_GATEWAY, provider));
    return [...controllers, ...gateways].flatMap(({ prototype }) => handlersOf(prototype, module));
  });
}

/** A global interceptor would not reach a hybrid app's microservices, nor gateways before Nest 12. */
export function interceptHandler({ module, prototype, key }: MessageHandler, interceptor: NestInterceptor): void {
  const method = prototype[key]!;
  // The metadata names the class, since apps of one process may share a handler, and each has its own instance.
  const type = interceptor.constructor as Type;
  const others = interceptorsOf(method).filter((other) => other !== type);
  Reflect.defineMetadata(INTERCEPTORS_METADATA, [type, ...others], method);
  module.addInjectable({ provide: type, useValue: interceptor }, 'interceptor');

  const isInPlace = module.injectables.get(type)?.instance === interceptor;
  assertNest(isInPlace && interceptorsOf(probe(UseInterceptors(type)))[0] === type, 'a module holds its interceptors');
}

/** Stops the start if the methods that this decorator marks would not be taken for that kind. */
export function assertHandlerKind(decorator: MethodDecorator, kind: MessageHandler['kind']): void {
  assertNest(kindOf(probe(decorator)) === kind, "a message handler's metadata tells its kind");
}

function probe(decorator: MethodDecorator): object {
  const holder = { method(): void {} };
  const descriptor = Object.getOwnPropertyDescriptor(holder, 'method')!;
  decorator(holder, 'method', descriptor);
  return descriptor.value;
}

function interceptorsOf(method: object): unknown[] {
  return Reflect.getMetadata(INTERCEPTORS_METADATA, method) ?? [];
}

function classesOf(wrappers: Module['providers']): Function[] {
  return [...wrappers.values()].map(({ metatype }) => metatype).filter((metatype) => typeof metatype === 'function');
}

function handlersOf(prototype: MessageHandler['prototype'], module: Module): MessageHandler[] {
  return new MetadataScanner().getAllMethodNames(prototype).flatMap((key) => {
    const kind = kindOf(prototype[key]!);
    return kind ? [{ kind, module, prototype: declarerOf(prototype, key), key }] : [];
  });
}

function declarerOf(prototype: MessageHandler['prototype'], key: string): MessageHandler['prototype'] {
  return Object.hasOwn(prototype, key) ? prototype : declarerOf(Object.getPrototypeOf(prototype), key);
}

function kindOf(method: object): MessageHandler['kind'] | undefined {
  if (Reflect.hasMetadata(IS_SUBSCRIPTION, method)) return 'socket';

  const handlerType: unknown = Reflect.getMetadata(PATTERN_HANDLER_TYPE, method);
  if (handlerType === undefined) return undefined;
  return handlerType === EVENT_HANDLER || isGrpcStreamCall(method) ? 'unanswered' : 'request';
}

function isGrpcStreamCall(method: object): boolean {
  const patterns: unknown[] = Reflect.getMetadata(PATTERNS, method);
  return patterns.some((pattern) => propertyOf(pattern, 'streaming') === GRPC_STREAM_CALL);
}
