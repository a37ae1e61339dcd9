// What the compiler does with decorator syntax. It does not import the library, so an app without that can use it.
import { Module } from '@nestjs/common';

export function decorate(type, key, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, key);
  Object.defineProperty(type.prototype, key, Reflect.decorate(decorators, type.prototype, key, descriptor));
}

export function appModule(metadata) {
  class AppModule {}
  Module(metadata)(AppModule);
  return AppModule;
}
