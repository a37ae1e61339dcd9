import { afterEach, expect, it, jest } from '@jest/globals';
import { ApplicationConfig, RouterModule } from '@nestjs/core';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { NestApplicationContext } from '@nestjs/core/nest-application-context.js';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
import { bootApp } from '../support/boot.js';

afterEach(() => void jest.restoreAllMocks());

function inOrderOfImport(this: any) {
  return [...this.container.getModules().values()].reverse();
}

it.each<[string, any, string, any]>([
  ["a route's metadata tells", RoutePathFactory, 'create', () => ['/']],
  ["a route's metadata tells", RouterModule, 'registerModulePathMetadata', () => {}],
  ["a provider's wrapper holds", InstanceWrapper, 'getCtorMetadata', () => undefined],
  ["a module's distance sets", NestApplicationContext, 'getModulesToTriggerHooksOn', inOrderOfImport],
  ['ApplicationConfig holds the global interceptors', ApplicationConfig, 'getGlobalInterceptors', () => []],
])('the start fails on a Nest where it is not so that %s… (%#)', async (expectation, type, method, changed) => {
  jest.spyOn(type.prototype, method).mockImplementation(changed);

  await expect(bootApp()).rejects.toThrow(`cannot run on this version of Nest: it expects that ${expectation}`);
});

it("does not blame Nest when a start that one of the app's hooks failed is tried again", async () => {
  const onModuleInit = jest.fn<() => Promise<void>>().mockRejectedValueOnce(new Error('No database'));
  const providers = [{ provide: 'database', useValue: { onModuleInit } }];
  const setup = (app) => expect(app.init()).rejects.toThrow('No database');

  const { url } = await bootApp({ providers, setup });

  expect((await fetch(`${url}/health/ready`)).status).toBe(200);
});
