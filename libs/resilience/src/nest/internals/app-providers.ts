import { DiscoveryService, ModuleRef, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { assertNest } from './assert-nest.js';

/** What the app's container holds, as far as it has been built. */
export class AppProviders {
  constructor(private readonly modules: ModulesContainer) {}

  /** Stops the start unless it finds this provider, whose constructor takes `ModuleRef`, and this factory's product. */
  assertFinds(provider: object, product: object): void {
    const findsProvider = this.classes().includes(provider.constructor) && this.isInjected(ModuleRef);
    const findsProduct = this.products().includes(product) && this.named(provider.constructor.name).length > 0;
    assertNest(findsProvider && findsProduct, "a provider's wrapper holds its class, instance and dependencies");
  }

  /** What `useFactory` and `useValue` gave. */
  products(): object[] {
    return this.wrappers()
      .filter((wrapper) => !isClass(wrapper))
      .flatMap((wrapper) => [wrapper.instance, ...wrapper.getStaticTransientInstances().map((host) => host?.instance)])
      .filter((instance): instance is object => typeof instance === 'object' && instance !== null);
  }

  /** Every provider, controller and enhancer that is a class, request-scoped ones too. */
  classes(): Function[] {
    const ofClasses = this.wrappers().filter(isClass);
    return [...new Set(ofClasses.map(({ metatype }) => metatype!))];
  }

  /** Those of the classes and of the products. */
  prototypes(): Set<object> {
    const ofClasses = this.classes().map(({ prototype }) => prototype);
    return new Set([...ofClasses, ...this.products().map((product) => Object.getPrototypeOf(product))]);
  }

  /** The classes that a factory may make, for an app whose factories do not run: its token, or one that it names. */
  likelyProducts(candidates: object[]): object[] {
    const factories = this.wrappers().filter((wrapper) => wrapper.inject);
    const ofTokens = factories.flatMap(({ token }) => (typeof token === 'function' ? [token.prototype] : []));
    const words = new Set(factories.flatMap(({ metatype }) => String(metatype).match(/[\w$]+/g) ?? []));
    return [...ofTokens, ...candidates.filter(({ constructor }) => words.has(constructor.name))];
  }

  isInjected(token: unknown): boolean {
    return this.wrappers().some((wrapper) => wrapper.getCtorMetadata()?.some((injected) => injected?.token === token));
  }

  configService(): { get(key: string): unknown } | undefined {
    return this.named('ConfigService').find(({ instance }) => instance?.internalConfig)?.instance;
  }

  /** One for each `GraphQLModule`. Until the providers are made, only their number is right. */
  graphqlSchemaHosts(): unknown[] {
    return this.named('GraphQLSchemaHost').map(({ instance }) => instance);
  }

  /** The axios instance of each `HttpService` of `@nestjs/axios`. */
  axiosInstances(): Set<unknown> {
    return new Set(this.named('HttpService').flatMap(({ instance }) => instance?.axiosRef ?? []));
  }

  /** By name, so that the provider's package need not be installed. */
  private named(className: string): InstanceWrapper[] {
    return this.wrappers().filter(({ name }) => name === className);
  }

  /** `DiscoveryService` leaves out enhancers and middleware, which may have guarded methods too. */
  private wrappers(): InstanceWrapper[] {
    return [...this.modules.values()].flatMap(({ providers, controllers, injectables, middlewares }) =>
      [providers, controllers, injectables, middlewares].flatMap((group) => [...group.values()]),
    );
  }
}

/** One for each module that provides the token. */
export function providersOf(modules: ModulesContainer, token: unknown): InstanceWrapper[] {
  return new DiscoveryService(modules).getProviders().filter((provider) => provider.token === token);
}

function isClass({ metatype, inject }: InstanceWrapper): boolean {
  return typeof metatype === 'function' && !inject;
}
